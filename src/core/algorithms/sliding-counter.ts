import { type Algorithm, MAX_COUNT, type State, standing } from './algorithm.js'
import { mulDiv } from './mul-div.js'

/** Expires one window after the current one ends. */
class Counters implements State {
  generation = 0
  pressure = 0
  expiresAt = 0
  current = 0
  previous = 0
}

/** How much of a window may still be ahead for `count`, weighted by that part, to be at most `room`. */
function aheadMs(count: number, room: number, windowMs: number): number {
  return mulDiv(room + 1, windowMs, -1, count).whole
}

export const slidingCounter: Algorithm<Counters> = {
  take(state, { limit, counter: { windowMs } }, now, cost, patienceMs) {
    let endsAt = (Math.floor(now / windowMs) + 1) * windowMs
    let current = 0
    let previous = 0
    if (state && now < state.expiresAt - windowMs) {
      endsAt = state.expiresAt - windowMs
      current = state.current
      previous = state.previous
    } else if (state) {
      previous = state.current
    }
    const resetMs = endsAt - now
    const carried = mulDiv(previous, Math.min(resetMs, windowMs), 0, windowMs).whole

    const room = limit - current - cost
    let waitMs = 0
    if (room < 0) waitMs = resetMs + windowMs - aheadMs(current, limit - cost, windowMs)
    else if (carried > room) waitMs = resetMs - aheadMs(previous, room, windowMs)
    if (waitMs > patienceMs) return standing(waitMs, carried + current, limit - carried - current, resetMs)

    const counters = state ?? new Counters()
    counters.expiresAt = endsAt + windowMs
    counters.current = Math.min(current + cost, MAX_COUNT)
    counters.previous = previous
    const used = carried + counters.current
    return standing(0, used, limit - used, resetMs, counters, counters.expiresAt)
  },

  give(counters, { counter: { windowMs } }, now, amount, { chargeId }) {
    if (chargeId <= now) return false
    if (chargeId === counters.expiresAt) counters.current = Math.max(0, counters.current - amount)
    else if (chargeId === counters.expiresAt - windowMs)
      counters.previous = Math.max(0, counters.previous - amount)
    else return false
    return true
  },
}
