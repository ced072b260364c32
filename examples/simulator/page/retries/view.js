import { watchSettings } from '../settings.js'
import { appendTemplate, fillSlots } from '../template.js'
import { BAR_MS, drawCrowd } from './chart.js'
import { compareTotals, formatTotals, totalsOf } from './comparison.js'
import { simulateCrowd, strategies } from './crowd.js'

const REVEAL_MS = matchMedia('(prefers-reduced-motion: reduce)').matches ? 0 : 900
const darkScheme = matchMedia('(prefers-color-scheme: dark)')

/** The second view: one crowd under each way of retrying, side by side on the same axes. */
export function createRetriesView(section) {
  const cards = strategies.map(({ name, title, summary }) => {
    const card = appendTemplate(section.querySelector('#strategies'), 'strategy', { title, summary })
    card.dataset.strategy = name
    return card
  })
  const canvases = cards.map((card) => card.querySelector('canvas'))
  let settings
  let histories
  /** The size and colours that the charts were drawn for. They are drawn again only when these change. */
  let drawnFor

  watchSettings(section.querySelector('form'), (changed) => {
    settings = changed
    histories = undefined
  })
  section.querySelector('#rerun').addEventListener('click', () => {
    histories = undefined
    for (const canvas of canvases) canvas.animate({ clipPath: ['inset(0 100% 0 0)', 'inset(0)'] }, REVEAL_MS)
  })

  async function simulate() {
    histories = await Promise.all(strategies.map((strategy) => simulateCrowd(strategy, settings)))
    drawnFor = undefined
    const totals = histories.map(totalsOf)
    for (const [index, { comparedWith }] of strategies.entries()) {
      const other = strategies.findIndex(({ name }) => name === comparedWith)
      const finding = comparedWith
        ? `Compared with “${strategies[other].title}”: ${compareTotals(totals[index], totals[other])}`
        : `On average, each client sends ${Math.round(totals[index].requests / settings.clients)} requests to get one through.`
      fillSlots(cards[index], { ...formatTotals(totals[index]), finding })
    }
  }

  return {
    async frame() {
      if (!histories) await simulate()
      const look = [section.clientWidth, devicePixelRatio, darkScheme.matches].join()
      if (look === drawnFor) return
      drawnFor = look
      // One very slow strategy runs off its chart, rather than squeeze the other three.
      const [slowestMs, nextMs] = histories.map((history) => history.at(-1).atMs).sort((a, b) => b - a)
      const spanMs = Math.min(slowestMs, 2.2 * nextMs) + BAR_MS
      for (const [index, canvas] of canvases.entries()) {
        drawCrowd(canvas, histories[index], { clients: settings.clients, spanMs })
      }
    },
  }
}
