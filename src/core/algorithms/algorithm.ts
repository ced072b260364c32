/** What an algorithm keeps for one key. From `expiresAt` on it is the same as no state. */
export interface State {
  expiresAt: number
  /** The in-process store's own note of how badly this state would be missed. Algorithms start it at 0. */
  pressure: number
}

/** The numbers in force for one check. */
export interface Terms {
  readonly limit: number
  readonly burst: number
  readonly counter: { readonly windowMs: number; readonly maxDelayMs: number }
}

/** The `windowMs` that stands for the UTC calendar month. */
export const MONTH = 0

/** The most that a count can hold: five bytes in Redis. Debt beyond it is forgiven. */
export const MAX_COUNT = 2 ** 40 - 1

/** The longest wait at which a cost is still charged: never, if it fits now, or in any case. */
export type Mode = number
export const LOOK: Mode = -1
export const TAKE: Mode = 0
export const FORCE: Mode = Number.POSITIVE_INFINITY

interface Outcome<S extends State = State> {
  /** Until the cost fits; 0 when it does. */
  waitMs: number
  remaining: number
  resetMs: number
  /** The state to keep, when the cost was charged. */
  charged: S | undefined
  /** Identifies the charge, so that a refund can find it. */
  mark: number
  /** Until the caller's turn, in a queue. */
  delayMs: number
}

/** Where and when a charge was made. */
interface Receipt {
  readonly at: number
  readonly mark: number
}

/**
 * The arithmetic of one algorithm, with a twin of the same name in lua/algorithms.
 * Time is an argument, a state that is passed in has not expired, and only a charge or refund changes it.
 */
export interface Algorithm<S extends State = State> {
  take(state: S | undefined, terms: Terms & Receipt, now: number, cost: number, mode: Mode): Outcome<S>
  /** Gives back what still counts of `amount` from an earlier charge, and tells whether that was anything. */
  give(state: S, terms: Terms & Receipt, now: number, amount: number): boolean
}

export function outcome<S extends State>(
  waitMs: number,
  remaining: number,
  resetMs: number,
  charged?: S,
  mark = 0,
  delayMs = 0,
): Outcome<S> {
  return { waitMs, remaining: Math.max(0, remaining), resetMs, charged, mark, delayMs }
}
