import { roomFor } from '../../core/check.js'
import { BLOCKED, FITS, LIMITED, type Outcome, UNAVAILABLE, UNDECIDED } from '../../core/outcome.js'
import { isSlot } from '../charges.js'
import type { Place } from './queue.js'
import type { Turn } from './round.js'

/** Why the front of a line must wait, and what that means for those behind it. */
export class WaitEstimate {
  /** On `performance.now()`. */
  readonly endsAt: number
  /** It can end at any moment, so it predicts nothing: a slot is lacking, or something was given back since. */
  readonly unpredictable: boolean
  /** Which of a place's checks the wait is for. All costs here are under that check's rule. */
  readonly index: number

  /** `cause` is the outcome of `turn` that denied it, or that granted it for later. */
  constructor(
    readonly turn: Turn,
    readonly cause: Outcome,
    answeredAt: number,
    outdated = false,
  ) {
    this.index = turn.outcomes.indexOf(cause)
    this.unpredictable = outdated || (isSlot(cause) && cause.verdict === LIMITED)
    this.endsAt = this.unpredictable ? answeredAt : answeredAt + cause.waitMs
  }

  costOf({ checks }: Place): number {
    return checks[this.index]!.cost
  }

  /** Whether the place needs less room than the turn that was told to wait. */
  asksLess({ checks }: Place): boolean {
    return roomFor(checks[this.index]!) < roomFor(this.cause.check)
  }

  /** The soonest that a waiter can be served, with a cost of `ahead` to go before its own. */
  soonestTurn(now: number, ahead: number, cost: number): number {
    return Math.max(this.endsAt + this.#behindMs(ahead, cost), now + 1)
  }

  /** The outcomes for a waiter who will not stay for a turn that is `waitMs` away. */
  denial({ checks }: Place, waitMs: number): Outcome[] {
    return this.turn.outcomes.map((outcome, i) => {
      const uncharged = { ...outcome, check: { ...outcome.check, cost: checks[i]!.cost } }
      const retryMs = outcome === this.cause && !this.unpredictable ? Math.ceil(waitMs) : outcome.waitMs
      if (outcome.verdict >= LIMITED) return { ...uncharged, waitMs: retryMs }
      if (outcome === this.cause) return { ...uncharged, verdict: LIMITED, remaining: 0, waitMs: retryMs }
      return outcome.verdict === UNDECIDED ? uncharged : { ...uncharged, verdict: FITS, waitMs: 0 }
    })
  }

  /** Errs low: it knows only one rule, and nothing of other processes. */
  #behindMs(ahead: number, cost: number): number {
    const { check, verdict } = this.cause
    const { limit, burst } = check
    const { traits, windowMs } = check.counter
    if (this.unpredictable || verdict === UNAVAILABLE) return 0
    if (traits.queues) return (ahead * windowMs) / limit
    if (traits.family === 'bucket') {
      const ready = verdict === BLOCKED ? burst : roomFor(check)
      return (Math.max(0, ahead + cost - ready) * windowMs) / limit
    }
    // A calendar period may be shorter than its usual length.
    if (check.calendar) return 0
    // An aligned window may be all but over when the wait ends.
    const isWhole = traits.family === 'log' || (traits.startsAfresh && verdict === LIMITED)
    return Math.max(0, Math.ceil((ahead + cost) / limit) - (isWhole ? 1 : 2)) * windowMs
  }
}
