import { type Algorithm, MAX_COUNT, type State, standing, type Terms } from './algorithm.js'

/** Expires when its window ends. */
class Window implements State {
  generation = 0
  pressure = 0
  used = 0

  constructor(public expiresAt: number) {}
}

function endOfWindow({ calendar, counter: { windowMs } }: Terms, now: number): number {
  return calendar ? calendar.endAfter(now) : (Math.floor(now / windowMs) + 1) * windowMs
}

export const fixedWindow: Algorithm<Window> = {
  take(state, terms, now, cost, patienceMs) {
    const { limit } = terms
    const window = state ?? new Window(endOfWindow(terms, now))
    const resetMs = window.expiresAt - now
    const waitMs = window.used + cost > limit ? resetMs : 0
    if (waitMs > patienceMs) return standing(waitMs, window.used, limit - window.used, resetMs)

    window.used = Math.min(window.used + cost, MAX_COUNT)
    return standing(0, window.used, limit - window.used, resetMs, window, window.expiresAt)
  },

  give(window, _terms, _now, amount, { chargeId }) {
    if (chargeId !== window.expiresAt) return false
    window.used = Math.max(0, window.used - amount)
    return true
  },
}
