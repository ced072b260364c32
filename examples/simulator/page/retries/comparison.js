import { BusiestSpan } from '../busiest.js'
import { BAR_MS } from './chart.js'

const count = (number) => number.toLocaleString('en')
const requests = (number) => `${count(number)} ${number === 1 ? 'request' : 'requests'}`
const seconds = (tenths) => `${(tenths / 10).toFixed(1)}\u00a0s`

/** The three figures of a run. The time is in tenths of a second, as shown, so that differences add up. */
export function totalsOf(history) {
  const wave = new BusiestSpan(BAR_MS)
  for (const { tries, atMs } of history) if (tries > 1) wave.add(atMs)
  return { wave: wave.count, requests: history.length, finish: Math.round(history.at(-1).atMs / 100) }
}

export function formatTotals(totals) {
  return { wave: count(totals.wave), requests: count(totals.requests), finish: seconds(totals.finish) }
}

/** Says how one run's totals differ from another's. */
export function compareTotals(totals, other) {
  const differ = (figure, format, less, same, more) => {
    const difference = totals[figure] - other[figure]
    return difference === 0 ? same : `${format(Math.abs(difference))} ${difference < 0 ? less : more}`
  }
  const sent = differ('requests', requests, 'fewer', 'just as many requests', 'more')
  const wave = differ('wave', count, 'smaller', 'the same', 'bigger')
  const finish = differ('finish', seconds, 'sooner', 'at the same time', 'later')
  return `${sent}. The biggest wave is ${wave}, and the last client is through ${finish}.`
}
