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
  adjust(adjustment: Adjustment): Eventually<Adjusted>
}

export interface ChainingStore extends Store {
  /** `decide` and then `next`, on one promise if the store can. Each promise is a tenth of a decision's CPU. */
  decideThen<T>(
    checks: readonly Check[],
    mode: Mode,
    next: (outcomes: readonly Outcome[]) => T,
  ): Eventually<T>
}

/**
 * Gives any store a `decideThen`. Call this once, and keep the result: V8 cannot inline a call through a helper that
 * every kind of store passes through, and on the path of requests that costs a busy server 1% of them.
 */
export function chaining(store: Store): ChainingStore {
  if ('decideThen' in store) return store as ChainingStore
  return {
    decide: (checks, mode) => store.decide(checks, mode),
    decideThen: (checks, mode, next) => after(store.decide(checks, mode), next),
    adjust: (adjustment) => store.adjust(adjustment),
  }
}

/** Whether Redis can decide requests now. */
export interface Health {
  readonly ok: boolean
  /** If it cannot: what is wrong, and how to fix it. */
  readonly cause?: string
}
