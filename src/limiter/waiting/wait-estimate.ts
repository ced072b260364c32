import { algorithms } from '../../core/algorithms/index.js'
import { BLOCKED, type Check, CONSUME, FITS, LIMITED, UNAVAILABLE, UNDECIDED } from '../../core/store.js'
import type { Place } from './queue.js'
import type { Turn } from './round.js'

/** Why the front of a line must wait, and what that foretells for those behind it. */
export class WaitEstimate {
  /** On `performance.now()`. */
  readonly endsAt: number
  /** It can end at any moment, so it foretells nothing: a slot is lacking, or something was given back since. */
  readonly unpredictable: boolean

  /** `cause` is the check of `turn` that denied it, or that granted it for later. */
  constructor(
    readonly turn: Turn,
    readonly cause: Check,
    answeredAt: number,
    outdated = false,
  ) {
    this.unpredictable = outdated || (cause.counter.algorithm === 'concurrency' && cause.verdict === LIMITED)
    this.endsAt = this.unpredictable ? answeredAt : answeredAt + cause.waitMs
  }

  /** The soonest that a waiter can be served, with a cost of `ahead` to go before its own. */
  soonestTurn(now: number, ahead: number, cost: number): number {
    return Math.max(this.endsAt + this.#behindMs(ahead, cost), now + 1)
  }

  /** The answered checks of a waiter who will not stay for a turn that is `waitMs` away. */
  denial({ checks }: Place, waitMs: number): Check[] {
    return this.turn.checks.map((check, i) => {
      const { verdict, remaining, resetMs } = check
      const copy = check.followUp(CONSUME, checks[i]!.cost)
      const retryMs = check === this.cause && !this.unpredictable ? Math.ceil(waitMs) : check.waitMs
      if (verdict >= LIMITED) copy.answer(verdict, remaining, resetMs, retryMs)
      else if (check === this.cause) copy.answer(LIMITED, 0, resetMs, retryMs)
      else if (verdict !== UNDECIDED) copy.answer(FITS, remaining, resetMs, 0)
      return copy
    })
  }

  /** Errs low: it knows only one rule, and nothing of other processes. */
  #behindMs(ahead: number, cost: number): number {
    const { counter, limit, burst, verdict } = this.cause
    const { algorithm, windowMs, options } = counter
    const { family } = algorithms[algorithm]
    if (this.unpredictable || verdict === UNAVAILABLE) return 0
    if (family === 'slots' || options.fixedCost !== undefined) return 0
    if (algorithm === 'leaky-bucket') return (ahead * windowMs) / limit
    if (family === 'bucket') {
      const ready = verdict === BLOCKED ? burst : this.turn.cost
      return (Math.max(0, ahead + cost - ready) * windowMs) / limit
    }
    // An aligned window may be all but over when the holdup ends.
    const startsAfresh = family === 'log' || (algorithm === 'fixed-window' && verdict === LIMITED)
    return Math.max(0, Math.ceil((ahead + cost) / limit) - (startsAfresh ? 1 : 2)) * windowMs
  }
}
