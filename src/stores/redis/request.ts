import type { Adjustment } from '../../core/adjustment.js'
import type { Check, Mode } from '../../core/check.js'
import type { Outcome } from '../../core/outcome.js'

/**
 * One request's checks on their way to Redis, or one adjustment with its check. What waits for Redis is made by a
 * class: if a burst is in flight at a garbage collection, V8 takes a literal's objects for long-lived from then on,
 * which doubles the CPU of a request.
 */
export class Request<T = unknown> {
  constructor(
    readonly checks: readonly Check[],
    readonly mode: Mode,
    readonly adjustment: Adjustment | undefined,
    /** Called once, with the outcomes that Redis gave or with unanswered ones. */
    readonly next: (outcomes: readonly Outcome[]) => T,
  ) {}
}

/** A request's share of the time that one script may hold Redis, in plain checks. */
export function weightOf({ checks, adjustment }: Request): number {
  // A refund may rewrite a log.
  if (adjustment?.kind === 'refund' && checks[0]!.counter.traits.family === 'log') return 4
  if (adjustment?.kind === 'block') return 2
  let weight = 0
  for (let i = 0; i < checks.length; i++) weight += checks[i]!.counter.traits.hasSet ? 2 : 1
  return weight
}
