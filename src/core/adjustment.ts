import type { Check } from './check.js'
import type { Outcome } from './outcome.js'

/** A direct change to one client's count or lockout. `charge` is an outcome with the verdict `CHARGED`. */
export type Adjustment = { readonly check: Check } & (
  | { readonly kind: 'refund'; readonly charge: Outcome; readonly amount: number }
  /** Charges more, whether it fits or not. If it has to wait for an outage to end, `onLate` gets the answer. */
  | {
      readonly kind: 'debt'
      readonly charge: Outcome
      readonly amount: number
      readonly onLate?: ((adjusted: Adjusted) => void) | undefined
    }
  /** Keeps a concurrency slot from lapsing. */
  | { readonly kind: 'renew'; readonly charge: Outcome }
  | { readonly kind: 'block'; readonly durationMs: number }
  | { readonly kind: 'reset' }
)

/** A store's answer to an adjustment. */
export interface Adjusted {
  /** False if there was nothing to change: the charge no longer counts, or the key was reset since. */
  readonly changed: boolean
  /** After a debt, what the client has used. */
  readonly used: number
  /** Redis should have made it, and did not. */
  readonly degraded: boolean
}

export const UNCHANGED: Adjusted = { changed: false, used: 0, degraded: false }
export const CHANGED: Adjusted = { changed: true, used: 0, degraded: false }
export const NOT_REACHED: Adjusted = { changed: false, used: 0, degraded: true }

export function refundOf(charge: Outcome, amount: number): Adjustment {
  return { kind: 'refund', check: charge.check, charge, amount }
}
