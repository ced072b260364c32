import { type Algorithm, MAX_COUNT, MONTH, outcome, type State } from './algorithm.js'

/** Expires when its window ends. */
interface Window extends State {
  used: number
}

function endOfWindow(now: number, windowMs: number): number {
  if (windowMs !== MONTH) return (Math.floor(now / windowMs) + 1) * windowMs
  const date = new Date(now)
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1)
}

export const fixedWindow: Algorithm<Window> = {
  take(state, { limit, counter }, now, cost, mode) {
    const window = state ?? { expiresAt: endOfWindow(now, counter.windowMs), pressure: 0, used: 0 }
    const resetMs = window.expiresAt - now
    const waitMs = window.used + cost > limit ? resetMs : 0
    if (waitMs > mode) return outcome(waitMs, limit - window.used, resetMs)

    window.used = Math.min(window.used + cost, MAX_COUNT)
    return outcome(0, limit - window.used, resetMs, window, window.expiresAt)
  },

  give(window, { mark }, _now, amount) {
    if (mark !== window.expiresAt) return false
    window.used = Math.max(0, window.used - amount)
    return true
  },
}
