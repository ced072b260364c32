import { appendTemplate, fillSlots } from '../template.js'
import { algorithms } from './catalog.js'
import { drawLane, drawRuler } from './timeline.js'

/** Builds a row for each algorithm, which calls `onChoose` when picked. Returns the function that shows a run. */
export function createBoard(board, onChoose) {
  const ruler = board.querySelector('.ruler')
  const rows = algorithms.map((algorithm) => {
    const { name, title, about } = algorithm
    const row = appendTemplate(board.querySelector('#rows'), 'row', { title, about })
    row.dataset.algorithm = name
    row.querySelector('canvas').setAttribute('aria-label', `Timeline of ${title}`)
    row.querySelector('button').setAttribute('aria-label', `Code for ${title}`)
    row.querySelector('.choice').addEventListener('click', () => onChoose(algorithm))
    return row
  })

  return (run) => {
    // All drawing comes before any text changes, so that the page is laid out once a frame.
    drawRuler(ruler.querySelector('canvas'), run)
    for (const [index, row] of rows.entries()) drawLane(row.querySelector('canvas'), run.lanes[index], run)

    fillSlots(ruler, { sent: run.sent, clock: `${(run.nowMs / 1000).toFixed(1)} s` })
    for (const [index, row] of rows.entries()) {
      const { algorithm, allowed, rejected, busiest } = run.lanes[index]
      const size = algorithm.bucket ? `Bucket\u00a0size\u00a0${run.burst}.` : ''
      fillSlots(row, { allowed, rejected, most: busiest.count, size })
      row.classList.toggle('over-limit', busiest.count > run.limit)
    }
  }
}
