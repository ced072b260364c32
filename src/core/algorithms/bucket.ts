import { DAY_MS } from '../../base/duration.js'
import { type Algorithm, MAX_COUNT, type State, standing, type Terms } from './algorithm.js'
import { mulDiv } from './mul-div.js'

/**
 * The token bucket, GCRA and the leaky bucket are one level that falls at limit ÷ window. At time `at` it
 * stood at `used` − `credit` ÷ window. Keeping what is used, not what is left, lets the limit change freely.
 */
class Bucket implements State {
  generation = 0
  pressure = 0
  expiresAt = 0
  used = 0
  credit = 0
  /** Everything charged since the level was last 0, which was `busyMs` before `at`. Refunds need both. */
  total = 0
  busyMs = 0

  constructor(public at: number) {}
}

interface Level {
  used: number
  credit: number
}

/** The longest that a level may take to fall: 100 years. */
export const MAX_REFILL_MS = 36_525 * DAY_MS
const WRAP = MAX_COUNT + 1

/** A limit of 0 charges nothing, but may still look at a level. */
const rateOf = ({ limit }: Terms) => limit || 1

/** The level after `elapsedMs`. Below 0 is for the caller to notice. */
function drain({ used, credit }: Level, elapsedMs: number, terms: Terms): Level {
  const { whole, rest } = mulDiv(elapsedMs, rateOf(terms), credit, terms.counter.windowMs)
  return { used: used - whole, credit: rest }
}

/** Rounded up. */
function refillMs(units: number, credit: number, terms: Terms): number {
  const rate = rateOf(terms)
  return mulDiv(units, terms.counter.windowMs, rate - 1 - credit, rate).whole
}

/** How high the level may rise. A queue holds `burst` besides the one leaving, if their turns come within `maxDelay`. */
function roomOf(queues: boolean, { credit }: Level, terms: Terms): number {
  if (!queues) return terms.burst
  return Math.min(terms.burst, -drain({ used: 0, credit }, terms.counter.maxDelayMs, terms).used) + 1
}

function save(bucket: Bucket, at: number, { used, credit }: Level, terms: Terms): void {
  // `trunc` gives V8 a small integer, which it need not box: a tenth of a key's memory.
  bucket.busyMs = Math.trunc(bucket.busyMs + at - bucket.at)
  bucket.expiresAt = used > 0 ? at + Math.min(refillMs(used, credit, terms), MAX_REFILL_MS) : 0
  bucket.at = at
  bucket.used = used
  bucket.credit = credit
}

function bucket(queues: boolean): Algorithm<Bucket> {
  return {
    take(state, terms, now, cost, patienceMs) {
      const at = state ? Math.max(now, state.at) : now
      const drained = state && drain(state, at - state.at, terms)
      const live = drained && drained.used > 0 ? state : undefined
      const level = live ? drained! : { used: 0, credit: 0 }

      // A state expires when it would have emptied at the rate it was written at, even if that is lower now.
      const emptyAt = live ? Math.min(live.expiresAt, at + refillMs(level.used, level.credit, terms)) : now
      const excess = level.used + cost - (queues ? terms.burst + 1 : terms.burst)
      let waitMs = excess > 0 ? Math.min(emptyAt, at + refillMs(excess, level.credit, terms)) - now : 0
      const delayMs = queues ? emptyAt - now : 0
      waitMs = Math.max(waitMs, delayMs - terms.counter.maxDelayMs)
      const room = roomOf(queues, level, terms)
      if (waitMs > patienceMs) {
        return standing<Bucket>(
          waitMs,
          level.used,
          Math.min(terms.burst, room - level.used),
          emptyAt - now,
          undefined,
          0,
          delayMs,
        )
      }

      const next = live ?? new Bucket(at)
      level.used = Math.min(level.used + cost, MAX_COUNT)
      next.total = Math.trunc((next.total + cost) % WRAP)
      save(next, at, level, terms)
      return standing(0, level.used, room - level.used, next.expiresAt - now, next, next.total, delayMs)
    },

    give(state, terms, now, amount, charge) {
      if (charge.at < state.at - state.busyMs) return false
      const at = Math.max(now, state.at)
      const { used, credit } = drain(state, at - state.at, terms)
      const behind = (state.total - charge.chargeId + WRAP) % WRAP
      // A place in the middle of a queue cannot be handed to a newcomer.
      if (used <= 0 || (queues && behind > 0)) return false

      let level = { used: used - amount, credit }
      if (level.used <= behind) {
        // Part of the charge may have drained already, and must not come back twice. Two amounts are
        // sure to be left of it: what time cannot have drained, and what later charges do not explain.
        const last = terms.counter.windowMs - 1
        const { whole, rest } = mulDiv(Math.max(0, at - charge.at), rateOf(terms), last - credit, last + 1)
        level = { used: level.used + whole, credit: last - rest }
        if (level.used > behind) level = { used: behind, credit: 0 }
        if (level.used > used || (level.used === used && level.credit <= credit)) return false
      }
      if (behind === 0) state.total = (state.total - amount + WRAP) % WRAP
      save(state, at, level, terms)
      return true
    },
  }
}

export const tokenBucket = bucket(false)
export const leakyBucket = bucket(true)
