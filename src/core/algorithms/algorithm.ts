/**
 * What an algorithm keeps for one key. From `expiresAt` on it is the same as no state. A state with counts is a class:
 * once any count has been stored as a float, V8 may go on building a literal in its outdated shape, and convert each one.
 */
export interface State {
  expiresAt: number
  /** Counts the key's resets, so that a refund from before one does nothing. `judge` sets it. */
  generation: number
  /** A full in-process store evicts the states with the lowest first. Algorithms start it at 0. */
  pressure: number
}

/** Periods that follow a calendar, such as the months from a customer's billing day. */
export interface Calendar {
  /** When the period that holds this instant ends. */
  endAfter(nowMs: number): number
}

/** The numbers in force for one check. */
export interface Terms {
  readonly limit: number
  readonly burst: number
  readonly calendar: Calendar | undefined
  readonly counter: { readonly windowMs: number; readonly maxDelayMs: number }
}

/** The most that a count can hold: five bytes in Redis. Debt beyond it is forgiven. */
export const MAX_COUNT = 2 ** 40 - 1

// Values for `patienceMs`, the longest wait at which a cost is still charged.
/** Never charge. */
export const LOOK = -1
/** Charge if it fits now. */
export const TAKE = 0
/** Charge in any case. */
export const FORCE = Number.POSITIVE_INFINITY

/** How a key stands after `take`. */
export interface Standing<S extends State = State> {
  /** Until the cost fits; 0 when it does. */
  readonly waitMs: number
  readonly used: number
  /** Below 0 after debt. */
  readonly remaining: number
  readonly resetMs: number
  /** The state to keep, when the cost was charged. */
  readonly charged: S | undefined
  /** Identifies the charge, so that a refund can find it. */
  readonly chargeId: number
  /** Until the caller's turn, in a queue. */
  readonly delayMs: number
}

/** An earlier charge: when it was made, and the id that `take` gave it. */
export interface Charge {
  readonly at: number
  readonly chargeId: number
}

/**
 * The arithmetic of one algorithm, with a twin of the same name in lua/algorithms. Time is an argument, and a
 * state that is passed in has not expired. Only a charge or a refund changes it, in place: a copy of a log for
 * each request would cost more than all the rest.
 */
export interface Algorithm<S extends State = State> {
  /** `renews` is the id of a slot to keep alive, instead of taking a new one. */
  take(
    state: S | undefined,
    terms: Terms,
    now: number,
    cost: number,
    patienceMs: number,
    renews?: number,
  ): Standing<S>
  /** Gives back what still counts of `amount` from an earlier charge, and tells whether that was anything. */
  give(state: S, terms: Terms, now: number, amount: number, charge: Charge): boolean
}

export function standing<S extends State>(
  waitMs: number,
  used: number,
  remaining: number,
  resetMs: number,
  charged?: S,
  chargeId = 0,
  delayMs = 0,
): Standing<S> {
  // V8 keeps a difference of two times as a boxed float, in each object that it is copied to, unless it is rounded.
  return { waitMs, used, remaining, resetMs: Math.trunc(resetMs), charged, chargeId, delayMs }
}
