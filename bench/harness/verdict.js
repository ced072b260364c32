import { identity } from '../workload/run.js'
import { measures } from './measures.js'

export const metOrMissed = (met) => (met ? 'met' : '**missed**')

/**
 * Judges one scenario. `ours` is compared with the best of `against`, once the figure of `over` is taken
 * from both. `must` and `aim` bound that ratio, or our own figure if the row is `absolute`.
 */
export function verdict(row, figures) {
  const { measure = 'perSecond', ours, against = [], over, must, aim, absolute } = row
  const { label, more } = measures[measure]
  const figureOf = (run) => figures.get(identity(run))[measure]
  const net = (run) => figureOf(run) - (over ? figureOf(over) : 0)
  const [best] = [against].flat().sort((a, b) => (more ? net(b) - net(a) : net(a) - net(b)))
  const value = net(ours)
  const theirs = best && net(best)
  const unit = absolute ? 1 : theirs
  // Not a division, since noise can leave an added cost at or below zero.
  const reaches = (bound) => (more ? value >= bound * unit : value <= bound * unit)
  const show = (bound) => (bound === undefined ? '' : `${more ? '≥' : '≤'} ${bound}${absolute ? '' : 'x'}`)

  let result = ''
  if (must !== undefined) result = metOrMissed(reaches(must))
  if (aim !== undefined && reaches(aim)) result = 'aim met'
  else if (aim !== undefined && must === undefined) result = 'short of the aim'

  return {
    measure: over ? `added ${label}` : label,
    value,
    best,
    theirs,
    ratio: theirs > 0 ? `${(value / theirs).toFixed(2)}x` : '',
    must: show(must),
    aim: show(aim),
    result,
  }
}
