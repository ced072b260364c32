import { after, type Eventually } from '../base/eventually.js'
import type { Adjusted, Adjustment } from './adjustment.js'
import type { Check, Mode } from './check.js'
import type { Outcome } from './outcome.js'

/**
 * Keeps counts and lockouts. It answers with a promise only if it has to ask Redis, and it never throws or
 * rejects: what it cannot answer comes back marked as degraded.
 */
export interface Store {
  /** Answers the checks of one request, in their order. All are charged or, if one denies, none is. */
  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]>
  /** `decide` and then `next`, from a store that can do both on one promise. Each promise is a tenth of a decision's CPU. */
  decideThen?<T>(
    checks: readonly Check[],
    mode: Mode,
    next: (outcomes: readonly Outcome[]) => T,
  ): Eventually<T>
  adjust(adjustment: Adjustment): Eventually<Adjusted>
}

/** Asks any store, and hands the outcomes to `next`. */
export function decideThen<T>(
  store: Store,
  checks: readonly Check[],
  mode: Mode,
  next: (outcomes: readonly Outcome[]) => T,
): Eventually<T> {
  return store.decideThen ? store.decideThen(checks, mode, next) : after(store.decide(checks, mode), next)
}

/** Whether Redis can decide requests now. */
export interface Health {
  readonly ok: boolean
  /** If it cannot: what is wrong, and how to fix it. */
  readonly cause?: string
}
