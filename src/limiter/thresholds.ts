import type { Outcome } from '../core/outcome.js'
import type { Subject } from '../core/subject.js'
import { ruleOf } from '../policy/rule.js'
import type { Events } from './events.js'

/**
 * Emits 'threshold' for each mark of `notifyAt` that was crossed when `amount` brought the count to `used`.
 * The store adds and answers in one step, so of all the servers' charges exactly one crosses a mark.
 */
export function notify(
  events: Events,
  charge: Outcome,
  amount: number,
  used: number,
  subject: Subject | string,
): void {
  const { name: rule, notifyAt } = ruleOf(charge)
  // In an outage, the count is only this process's share.
  if (!notifyAt || charge.degraded) return
  const limit = charge.check.burst
  const mode = charge.check.counter.dryRun ? ({ dryRun: true } as const) : undefined
  for (const threshold of notifyAt) {
    // Lowered by more than rounding can add: 0.07 × 100 is 7.000000000000001.
    const mark = threshold * limit * (1 - 2 * Number.EPSILON)
    if (used - amount < mark && mark <= used)
      events.emit('threshold', { rule, threshold, used, limit, subject, ...mode })
  }
}
