import { BusiestSpan } from '../busiest.js'
import { watchSettings } from '../settings.js'
import { appendTemplate, fillSlots } from '../template.js'
import { BAR_MS, drawCrowd } from './chart.js'
import { simulateCrowd, strategies } from './crowd.js'

/** How long the charts take to fill in, however long the simulated run was. */
const REPLAY_MS = matchMedia('(prefers-reduced-motion: reduce)').matches ? 0 : 2500

/** The second view: one crowd under each way of retrying, side by side on the same axes. */
export function createRetriesView(section) {
  const cards = strategies.map(({ name, title, summary }) => {
    const card = appendTemplate(section.querySelector('#strategies'), 'strategy', { title, summary })
    card.dataset.strategy = name
    return card
  })
  let settings
  let histories
  let replayedMs

  function discardRun() {
    histories = undefined
    replayedMs = 0
  }
  watchSettings(section.querySelector('form'), (changed) => {
    settings = changed
    discardRun()
  })
  section.querySelector('#rerun').addEventListener('click', discardRun)

  return {
    async frame(elapsedMs) {
      if (!histories) {
        histories = await Promise.all(strategies.map((strategy) => simulateCrowd(strategy, settings)))
        for (const [index, card] of cards.entries()) fillSlots(card, totals(histories[index]))
      }
      replayedMs += elapsedMs
      const spanMs = Math.max(...histories.map((history) => history.at(-1).atMs)) + BAR_MS
      const shownMs = replayedMs >= REPLAY_MS ? spanMs : (spanMs * replayedMs) / REPLAY_MS
      for (const [index, card] of cards.entries()) {
        const shown = histories[index].filter(({ atMs }) => atMs <= shownMs)
        drawCrowd(card.querySelector('canvas'), shown, { clients: settings.clients, spanMs })
      }
    },
  }
}

function totals(history) {
  const wave = new BusiestSpan(BAR_MS)
  for (const { tries, atMs } of history) if (tries > 1) wave.add(atMs)
  return {
    wave: wave.count,
    requests: history.length.toLocaleString('en'),
    finish: `${(history.at(-1).atMs / 1000).toFixed(1)} s`,
  }
}
