import { type Algorithm, MAX_COUNT, outcome, type State } from './algorithm.js'

/** A log of (time, count) entries. It expires with its newest entry, which gives that entry's time. */
interface Window extends State {
  used: number
  newest: number
  /** The other entries, oldest first, flat: time, count, time, count. */
  older: number[] | undefined
}

const SLICES = 60
const NONE: readonly number[] = []

/** Whether charges at two times share an entry. Small logs stay exact; debt merges so that they stay small. */
function merges(at: number, otherAt: number, size: number, windowMs: number): boolean {
  if (at === otherAt) return true
  return size > SLICES && Math.floor((at * SLICES) / windowMs) === Math.floor((otherAt * SLICES) / windowMs)
}

export const rollingWindow: Algorithm<Window> = {
  take(state, { limit, counter: { windowMs } }, now, cost, mode) {
    const newestAt = state ? state.expiresAt - windowMs : now
    const older = state?.older ?? NONE
    let used = state ? state.used : 0
    let first = 0
    for (; first < older.length && older[first]! + windowMs <= now; first += 2) used -= older[first + 1]!

    let waitMs = 0
    for (let excess = used + cost - limit, entry = first; excess > 0; entry += 2) {
      waitMs = (older[entry] ?? newestAt) + windowMs - now
      excess -= older[entry + 1] ?? excess
    }
    if (waitMs > mode) {
      return outcome(waitMs, limit - used, used > 0 ? (older[first] ?? newestAt) + windowMs - now : 0)
    }

    const at = Math.max(now, newestAt)
    const added = Math.min(cost, MAX_COUNT - used)
    const window = state ?? { expiresAt: 0, pressure: 0, used: 0, newest: 0, older: undefined }
    if (first > 0) window.older!.splice(0, first)
    if (window.newest > 0 && !merges(at, newestAt, Math.max(limit, used), windowMs)) {
      if (window.older) window.older.push(newestAt, window.newest)
      else window.older = [newestAt, window.newest]
      window.newest = 0
    }
    window.expiresAt = at + windowMs
    window.used = used + added
    window.newest += added
    return outcome(0, limit - window.used, (window.older?.[0] ?? at) + windowMs - now, window, at)
  },

  give(window, { limit, mark, counter: { windowMs } }, now, amount) {
    if (mark + windowMs <= now) return false
    const older = window.older ?? []
    let entry = 0
    while (entry < older.length && older[entry]! < mark) entry += 2
    const at = older[entry] ?? window.expiresAt - windowMs
    const count = older[entry + 1] ?? window.newest
    const given = Math.min(amount, count)
    if (given === 0 || at < mark || !merges(at, mark, Math.max(limit, window.used), windowMs)) return false

    window.used -= given
    if (entry === older.length) window.newest -= given
    else if (given < count) older[entry + 1] = count - given
    else older.splice(entry, 2)
    return true
  },
}
