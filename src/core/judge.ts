import { DAY_MS } from '../base/duration.js'
import { type Adjusted, type Adjustment, CHANGED, UNCHANGED } from './adjustment.js'
import { FORCE, LOOK, type Standing, type State, TAKE } from './algorithms/algorithm.js'
import { CHARGES, type Check, type Counter, LOCKS_OUT, type Mode, neverFits, roomFor } from './check.js'
import { BLOCKED, CHARGED, FITS, LIMITED, NEVER, type Outcome, outcomeOf } from './outcome.js'

// Verdicts and lockouts, for any store: read a client's state and lock, call one of the two functions here, and
// write what comes back. They read no clock and keep nothing. lua/decide/ has their twins.

export interface Lock {
  /** When its strikes are forgotten, which is after it ends. */
  readonly expiresAt: number
  readonly endsAt: number
  readonly strikes: number
  /** It stands for a full counter: a refund lifts it, and its end empties the counter. */
  readonly full: boolean
}

/** The answer, and what the store is to keep from now on. What has not changed is the object that came in. */
export interface Ruling<Answer> {
  readonly answer: Answer
  readonly state: State | undefined
  readonly lock: Lock | undefined
}

/** Generations wrap at this number. A state that a reset has emptied has this much added to its own, and holds no count. */
export const GENERATIONS = 128
/** How long the strikes of an escalating lockout are remembered after it ends. */
export const STRIKES_KEPT_MS = DAY_MS

/** Decides one check. `kept` and `lock` have not expired. */
export function judge(
  kept: State | undefined,
  lock: Lock | undefined,
  check: Check,
  now: number,
  mode: Mode,
): Ruling<Outcome> {
  if (lock && isOver(lock, now)) return judge(emptied(kept), { ...lock, full: false }, check, now, mode)
  const { counter, cost } = check
  const state = countIn(kept)
  const never = neverFits(check)
  const locked = lock !== undefined && lock.endsAt > now
  const patienceMs = mode & CHARGES && cost > 0 && !locked && !never ? TAKE : LOOK
  const amount = never ? 0 : roomFor(check)
  const standing = counter.traits.arithmetic.take(state, check, now, amount, patienceMs)
  if (never || locked || standing.waitMs > 0) return refuse(kept, lock, check, now, mode, standing)

  const { used, remaining, charged, chargeId, delayMs } = standing
  let { resetMs } = standing
  const generation = generationOf(kept)
  if (charged) charged.generation = generation
  if (charged && counter.locksWhenFull && remaining <= 0) {
    lock = strike(lock, counter, now, charged.expiresAt)
    resetMs = lock.endsAt - now
  }
  const verdict = mode & CHARGES ? CHARGED : FITS
  const answer = outcomeOf(check, verdict, used, remaining, resetMs, delayMs, now, chargeId, generation)
  return { answer, state: charged ?? kept, lock }
}

/** Says why a check does not pass. One that is over the limit may start a lockout. */
function refuse(
  state: State | undefined,
  lock: Lock | undefined,
  check: Check,
  now: number,
  mode: Mode,
  { waitMs, used, remaining, resetMs }: Standing,
): Ruling<Outcome> {
  if (neverFits(check)) return { answer: outcomeOf(check, NEVER, used, remaining, resetMs, 0), state, lock }
  if (!lock || lock.endsAt <= now) {
    if (!(mode & LOCKS_OUT) || check.counter.blockForMs.length === 0) {
      return { answer: outcomeOf(check, LIMITED, used, remaining, resetMs, waitMs), state, lock }
    }
    lock = strike(lock, check.counter, now, state!.expiresAt)
  }
  const retryMs = Math.max(lock.endsAt - now, lock.full ? 0 : waitMs)
  return { answer: outcomeOf(check, BLOCKED, used, 0, retryMs, retryMs), state, lock }
}

/** Makes one adjustment. `kept` and `lock` have not expired. */
export function adjust(
  kept: State | undefined,
  lock: Lock | undefined,
  adjustment: Adjustment,
  now: number,
): Ruling<Adjusted> {
  if (lock && isOver(lock, now)) return adjust(emptied(kept), { ...lock, full: false }, adjustment, now)
  const { check } = adjustment
  const { arithmetic } = check.counter.traits
  const state = countIn(kept)
  const unchanged = { answer: UNCHANGED, state: kept, lock }

  if (adjustment.kind === 'reset') {
    return state || lock ? { answer: CHANGED, state: emptied(kept), lock: undefined } : unchanged
  }
  if (adjustment.kind === 'block') {
    const endsAt = Math.max(lock?.endsAt ?? 0, now + adjustment.durationMs)
    const expiresAt = Math.max(lock?.expiresAt ?? 0, endsAt)
    return {
      answer: CHANGED,
      state: kept,
      lock: { expiresAt, endsAt, strikes: lock?.strikes ?? 0, full: false },
    }
  }

  const receipt = adjustment.charge
  const generation = generationOf(kept)
  // Debt is a new charge. The others refer to an old one, which a reset has forgotten.
  if (adjustment.kind !== 'debt' && kept && generation !== receipt.generation) return unchanged
  if (adjustment.kind === 'refund') {
    if (!state || !arithmetic.give(state, check, now, adjustment.amount, receipt)) return unchanged
    if (lock?.full) lock = { expiresAt: lock.expiresAt, endsAt: 0, strikes: lock.strikes - 1, full: false }
    return { answer: CHANGED, state, lock }
  }

  const { charged, used } =
    adjustment.kind === 'debt'
      ? arithmetic.take(state, check, now, adjustment.amount, FORCE)
      : arithmetic.take(state, check, now, 1, FORCE, receipt.chargeId)
  charged!.generation = generation
  // The lockout's end empties the counter, so it must be remembered for as long as the debt.
  if (lock?.full) lock = { ...lock, expiresAt: Math.max(lock.expiresAt, charged!.expiresAt) }
  return { answer: { changed: true, used, degraded: false }, state: charged, lock }
}

/** Whether this lockout stood for a full counter and has ended, which empties the counter. */
const isOver = (lock: Lock, now: number) => lock.full && lock.endsAt <= now

/** The state, unless it has been emptied. */
export const countIn = (state: State | undefined) =>
  state && state.generation < GENERATIONS ? state : undefined

const generationOf = (state: State | undefined) => (state ? state.generation % GENERATIONS : 0)

/** What is left of a state after a reset: its next generation, for as long as its charges could be refunded. */
function emptied(state: State | undefined): State | undefined {
  if (!state || !countIn(state)) return state
  return {
    expiresAt: state.expiresAt,
    generation: GENERATIONS + ((state.generation + 1) % GENERATIONS),
    pressure: 0,
  }
}

/** Starts the next lockout. */
function strike(
  lock: Lock | undefined,
  { blockForMs, locksWhenFull }: Counter,
  now: number,
  countedUntil: number,
): Lock {
  const strikes = Math.min((lock?.strikes ?? 0) + 1, blockForMs.length + 1)
  const endsAt = now + blockForMs[Math.min(strikes, blockForMs.length) - 1]!
  const expiresAt = Math.max(endsAt + (blockForMs.length > 1 ? STRIKES_KEPT_MS : 0), countedUntil)
  return { expiresAt, endsAt, strikes, full: locksWhenFull }
}
