import { appendTemplate, fillSlots } from '../template.js'
import { algorithms } from './catalog.js'
import { drawLane, drawRuler } from './timeline.js'

/** Builds a row for each algorithm. Returns the function that shows a run in them. */
export function createBoard(board) {
  const ruler = board.querySelector('.ruler')
  const rows = algorithms.map(({ name, title, summary }) => {
    const row = appendTemplate(board.querySelector('#rows'), 'row', { title, summary })
    row.dataset.algorithm = name
    row.querySelector('canvas').setAttribute('aria-label', `Timeline of ${title}`)
    return row
  })

  return (run) => {
    // All drawing comes before any text changes, so that the page is laid out once a frame.
    drawRuler(ruler.querySelector('canvas'), run)
    for (const [index, row] of rows.entries()) drawLane(row.querySelector('canvas'), run.lanes[index], run)

    fillSlots(ruler, { sent: run.sent, clock: `${(run.nowMs / 1000).toFixed(1)} s` })
    for (const [index, row] of rows.entries()) {
      const { allowed, rejected, busiest } = run.lanes[index]
      fillSlots(row, { allowed, rejected, most: busiest.count })
      row.classList.toggle('over-limit', busiest.count > run.limit)
    }
  }
}
