import { type Algorithm, charges, MAX_COUNT, outcome, type State, type Terms } from './algorithm.js'
import { mulDiv } from './mul-div.js'

/**
 * The token bucket, GCRA and the leaky bucket are one level that falls at limit ÷ window. At time `at` it
 * stood at `used` − `credit` ÷ window. Keeping what is used, not what is left, lets the limit change freely.
 */
interface Bucket extends State {
  at: number
  used: number
  credit: number
  /** Everything charged since the level was last 0, which was `busyMs` before `at`. Refunds need both. */
  total: number
  busyMs: number
}

interface Level {
  used: number
  credit: number
}

/** The longest that a level may take to fall: 100 years. */
export const MAX_REFILL_MS = 36_525 * 86_400_000
const WRAP = MAX_COUNT + 1

/** The level after `elapsedMs`. Below 0 is for the caller to notice. */
function drain({ used, credit }: Level, elapsedMs: number, { limit, counter: { windowMs } }: Terms): Level {
  const { whole, rest } = mulDiv(elapsedMs, limit, windowMs)
  const carry = credit + rest >= windowMs ? 1 : 0
  return { used: used - whole - carry, credit: credit + rest - carry * windowMs }
}

function refillMs(units: number, credit: number, { limit, counter: { windowMs } }: Terms): number {
  if (limit === 0) return MAX_REFILL_MS
  const { whole, rest } = mulDiv(units, windowMs, limit)
  return Math.min(whole + Math.ceil((rest - credit) / limit), MAX_REFILL_MS)
}

/** How many more may join the queue: there must be a place, and its turn must come within `maxDelay`. */
function places(level: Level, terms: Terms): number {
  const inTime = 1 - drain(level, terms.counter.maxDelayMs, terms).used
  return Math.min(terms.burst, terms.burst + 1 - level.used, inTime)
}

function save(bucket: Bucket, at: number, { used, credit }: Level, terms: Terms): void {
  bucket.busyMs += at - bucket.at
  bucket.expiresAt = used > 0 ? at + refillMs(used, credit, terms) : 0
  bucket.at = at
  bucket.used = used
  bucket.credit = credit
}

function bucket(queues: boolean): Algorithm<Bucket> {
  return {
    take(state, terms, now, cost, mode) {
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
      if (!charges(mode, cost, waitMs)) {
        const remaining = queues ? places(level, terms) : terms.burst - level.used
        return outcome<Bucket>(waitMs, remaining, emptyAt - now, undefined, 0, delayMs)
      }

      const next = live ?? { expiresAt: 0, pressure: 0, at, used: 0, credit: 0, total: 0, busyMs: 0 }
      level.used = Math.min(level.used + cost, MAX_COUNT)
      next.total = (next.total + cost) % WRAP
      save(next, at, level, terms)
      const remaining = queues ? places(level, terms) : terms.burst - level.used
      return outcome(0, remaining, next.expiresAt - now, next, next.total, delayMs)
    },

    give(state, terms, now, amount) {
      if (terms.at < state.at - state.busyMs) return false
      const at = Math.max(now, state.at)
      const { used, credit } = drain(state, at - state.at, terms)
      const behind = (state.total - terms.mark + WRAP) % WRAP
      // A place in the middle of a queue cannot be handed to a newcomer.
      if (used <= 0 || (queues && behind > 0)) return false

      let level = { used: used - amount, credit }
      if (level.used <= behind) {
        // Part of the charge may have drained already, and must not come back twice. Two amounts are
        // sure to be left of it: what time cannot have drained, and what later charges do not explain.
        const { whole, rest } = mulDiv(Math.max(0, at - terms.at), terms.limit, terms.counter.windowMs)
        const borrow = rest > credit ? 1 : 0
        level = { used: level.used + whole + borrow, credit: credit - rest + borrow * terms.counter.windowMs }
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
