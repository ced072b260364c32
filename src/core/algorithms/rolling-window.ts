import { type Algorithm, MAX_COUNT, type State, standing } from './algorithm.js'

/** A log of (time, count) entries. It expires with its newest entry, which gives that entry's time. */
interface Window extends State {
  used: number
  newest: number
  /** The other entries, oldest first, flat: time, count, time, count. */
  older: number[] | undefined
}

/** Up to this many units in a window, each keeps its own time. Above it, those of one slice of the window share one. */
export const SLICES = 60
const NONE: readonly number[] = []

const sliceOf = (at: number, windowMs: number) => Math.floor((at * SLICES) / windowMs)

/** The last millisecond of a slice. */
const endOfSlice = (slice: number, windowMs: number) => Math.ceil(((slice + 1) * windowMs) / SLICES) - 1

/** Whether charges at two times share an entry. */
function merges(at: number, otherAt: number, sliced: boolean, windowMs: number): boolean {
  return at === otherAt || (sliced && sliceOf(at, windowMs) === sliceOf(otherAt, windowMs))
}

export const rollingWindow: Algorithm<Window> = {
  take(state, { limit, counter: { windowMs } }, now, cost, patienceMs) {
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
    if (waitMs > patienceMs) {
      return standing(waitMs, used, limit - used, used > 0 ? (older[first] ?? newestAt) + windowMs - now : 0)
    }

    const at = Math.max(now, newestAt)
    const added = Math.min(cost, MAX_COUNT - used)
    const window = state ?? { expiresAt: 0, generation: 0, pressure: 0, used: 0, newest: 0, older: undefined }
    if (first > 0) window.older!.splice(0, first)
    const sliced = limit > SLICES || used > SLICES
    if (window.newest > 0 && !merges(at, newestAt, sliced, windowMs)) {
      // Redis need not store a time that is the end of a slice. The oldest is stored anyway, so it stays exact.
      const closedAt = sliced ? endOfSlice(sliceOf(newestAt, windowMs), windowMs) : newestAt
      if (window.older?.length) window.older.push(closedAt, window.newest)
      else window.older = [newestAt, window.newest]
      window.newest = 0
    }
    window.expiresAt = at + windowMs
    window.used = used + added
    window.newest += added
    return standing(
      0,
      window.used,
      limit - window.used,
      (window.older?.[0] ?? at) + windowMs - now,
      window,
      at,
    )
  },

  give(window, { limit, counter: { windowMs } }, now, amount, { chargeId }) {
    if (chargeId + windowMs <= now) return false
    const older = window.older ?? []
    let entry = 0
    while (entry < older.length && older[entry]! < chargeId) entry += 2
    const at = older[entry] ?? window.expiresAt - windowMs
    const count = older[entry + 1] ?? window.newest
    const given = Math.min(amount, count)
    const sliced = limit > SLICES || window.used > SLICES
    if (given === 0 || at < chargeId || !merges(at, chargeId, sliced, windowMs)) return false

    window.used -= given
    if (entry === older.length) window.newest -= given
    else if (given < count) older[entry + 1] = count - given
    else older.splice(entry, 2)
    return true
  },
}
