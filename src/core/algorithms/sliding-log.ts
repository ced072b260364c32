import { type Algorithm, MAX_COUNT, type State, standing } from './algorithm.js'

/**
 * One entry per millisecond that saw a charge. Each holds the running total up to itself, so the weight of
 * any stretch is a subtraction and no check walks the log.
 */
class Log implements State {
  generation = 0
  pressure = 0
  expiresAt = 0
  used = 0
  total = 0
  /** How many entries at the front have left the window but are not removed yet. */
  dead = 0
  /** Flat, oldest first: time, total, time, total. */
  readonly entries: number[]

  constructor(at: number) {
    this.entries = [at, 0]
  }
}

/** Running totals wrap here, well above any count. */
export const WRAP = 2 ** 48
/** A refund rewrites at most this many entries. */
export const MAX_REWRITE = 64

const timeAt = (log: Log, rank: number) => log.entries[2 * rank]!
const chargedAfter = (log: Log, rank: number) => (log.total - log.entries[2 * rank + 1]! + WRAP) % WRAP

/** The rank of the first live entry that passes `test`, which every later entry passes too. */
function search(log: Log, test: (rank: number) => boolean): number {
  let low = log.dead
  let high = log.entries.length / 2
  while (low < high) {
    const middle = (low + high) >>> 1
    if (test(middle)) high = middle
    else low = middle + 1
  }
  return low
}

function load(log: Log | undefined, now: number, windowMs: number): { used: number; dead: number } {
  if (!log) return { used: 0, dead: 0 }
  if (timeAt(log, log.dead) + windowMs > now) return log
  const dead = search(log, (rank) => timeAt(log, rank) + windowMs > now)
  return { used: Math.min(log.used, chargedAfter(log, dead - 1)), dead }
}

export const slidingLog: Algorithm<Log> = {
  take(state, { limit, counter: { windowMs } }, now, cost, patienceMs) {
    const { used, dead } = load(state, now, windowMs)
    const live = used > 0 ? state : undefined
    let waitMs = 0
    if (live && used + cost > limit) {
      const freeing = search(live, (rank) => rank >= dead && chargedAfter(live, rank) <= limit - cost)
      waitMs = timeAt(live, freeing) + windowMs - now
    }
    if (waitMs > patienceMs) {
      return standing(waitMs, used, limit - used, live ? timeAt(live, dead) + windowMs - now : 0)
    }

    const at = live ? Math.max(now, live.expiresAt - windowMs) : now
    const added = Math.min(cost, MAX_COUNT - used)
    const log = live ?? new Log(at)
    const { entries } = log
    log.expiresAt = at + windowMs
    log.used = used + added
    log.total = (log.total + added) % WRAP
    log.dead = live ? dead : 0
    if (entries[entries.length - 2] === at) entries[entries.length - 1] = log.total
    else entries.push(at, log.total)
    if (log.dead * 4 >= entries.length) {
      entries.splice(0, 2 * log.dead)
      log.dead = 0
    }
    return standing(0, log.used, limit - log.used, timeAt(log, log.dead) + windowMs - now, log, at)
  },

  give(log, { counter: { windowMs } }, now, amount, { chargeId }) {
    const { used, dead } = load(log, now, windowMs)
    const own = search(log, (rank) => timeAt(log, rank) >= chargeId)
    if (own < dead || timeAt(log, own) !== chargeId) return false
    const count = (own > dead ? Math.min(used, chargedAfter(log, own - 1)) : used) - chargedAfter(log, own)
    const given = Math.min(amount, count)
    if (given <= 0) return false

    const { entries } = log
    log.used = used - given
    log.dead = dead
    if (log.used === 0) log.expiresAt = 0
    // Further back, the amount comes off the oldest entries instead: as much room now, and never more later.
    if (entries.length / 2 - own > MAX_REWRITE) return true
    log.total = (log.total - given + WRAP) % WRAP
    for (let i = 2 * own + 1; i < entries.length; i += 2) entries[i] = (entries[i]! - given + WRAP) % WRAP
    if (given === count) entries.splice(2 * own, 2)
    return true
  },
}
