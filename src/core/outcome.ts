import type { Charge } from './algorithms/algorithm.js'
import type { Check } from './check.js'

// The verdicts. Those from `LIMITED` on are denials.
/** Redis is up, but cannot reach the key for now. Like `UNDECIDED`, except that the check must not fail open. */
export const ELSEWHERE = -1
/** Not asked, or asked of a Redis that did not answer. */
export const UNDECIDED = 0
export const CHARGED = 1
/** It would pass, and nothing is charged. */
export const FITS = 2
export const LIMITED = 3
export const BLOCKED = 4
/** The cost is more than the rule can ever hold. */
export const NEVER = 5
/** Redis is down and the rule fails closed. */
export const UNAVAILABLE = 6

/** What a store needs to find a charge again. Only stores read its numbers. */
export interface Receipt extends Charge {
  readonly generation: number
}

/** Stands for one charge in the limiter, which settles it once. */
export interface Settlement {
  isDone: boolean
}

/**
 * A store's answer to a check. With the verdict `CHARGED` it is also the receipt, which as an object of its own
 * would be a thirtieth of a decision in process.
 */
export interface Outcome extends Receipt {
  /** As it was decided: where a process has a share of the limit, with that share. */
  readonly check: Check
  readonly verdict: number
  /** Above the limit after debt. */
  readonly used: number
  readonly remaining: number
  readonly resetMs: number
  /** On a denial, until a retry; otherwise until the caller's turn. */
  readonly waitMs: number
  /** Redis should have decided this, and did not. */
  readonly degraded: boolean
  /** The limiter adds this when it first keeps or settles the charge. Copies that are made from then on share it. */
  settlement: Settlement | undefined
}

/** A class, since V8 takes a literal's objects for long-lived if it collects garbage while a batch is being answered. */
class NewOutcome implements Outcome {
  readonly degraded = false
  settlement: Settlement | undefined = undefined

  constructor(
    readonly check: Check,
    readonly verdict: number,
    readonly used: number,
    readonly remaining: number,
    readonly resetMs: number,
    readonly waitMs: number,
    readonly at: number,
    readonly chargeId: number,
    readonly generation: number,
  ) {}
}

export function outcomeOf(
  check: Check,
  verdict: number,
  used: number,
  remaining: number,
  resetMs: number,
  waitMs: number,
  at?: number,
  chargeId?: number,
  generation?: number,
): Outcome {
  return new NewOutcome(
    check,
    verdict,
    used,
    Math.max(0, remaining),
    resetMs,
    waitMs,
    at ?? 0,
    chargeId ?? 0,
    generation ?? 0,
  )
}

/** For a check that was not asked, because another rule had denied the request already. */
export const unasked = (check: Check): Outcome => outcomeOf(check, UNDECIDED, 0, 0, 0, 0)

/** For a check that Redis did not answer. */
export const unanswered = (check: Check): Outcome => ({ ...unasked(check), degraded: true })

export const elsewhere = (check: Check): Outcome => ({ ...unanswered(check), verdict: ELSEWHERE })

export function denies({ verdict, check }: Outcome): boolean {
  return verdict >= LIMITED && !check.counter.dryRun
}

/** Whether there are numbers to report. */
export function isCounted({ verdict }: Outcome): boolean {
  return verdict > UNDECIDED && verdict !== UNAVAILABLE
}
