import type { Eventually } from '../base/eventually.js'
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

/** Whether Redis can decide requests now. */
export interface Health {
  readonly ok: boolean
  /** If it cannot: what is wrong, and how to fix it. */
  readonly cause?: string
}
