import { type Algorithm, LOOK, MAX_COUNT, type State, standing, type Terms } from './algorithm.js'

/** A log of (time, count) entries. It expires with its newest entry, which gives that entry's time. */
class Window implements State {
  generation = 0
  pressure = 0
  used = 0
  newest = 0
  /** The other entries, oldest first, flat: time, count, time, count. */
  older: number[] | undefined = undefined

  constructor(public expiresAt: number) {}
}

/** Up to this many units in a window, each keeps its own time. Above it, those of one slice of the window share one. */
export const SLICES = 60

const sliceOf = (at: number, windowMs: number) => Math.floor((at * SLICES) / windowMs)

/** The last millisecond of a slice. */
const endOfSlice = (slice: number, windowMs: number) => Math.ceil(((slice + 1) * windowMs) / SLICES) - 1

/** Whether charges at two times share an entry. */
function merges(at: number, otherAt: number, sliced: boolean, windowMs: number): boolean {
  return at === otherAt || (sliced && sliceOf(at, windowMs) === sliceOf(otherAt, windowMs))
}

/** How many places at the front of `older` hold entries that have left the window. */
function placesGone(older: readonly number[], windowMs: number, now: number): number {
  let first = 0
  while (first < older.length && older[first]! + windowMs <= now) first += 2
  return first
}

function countBefore(older: readonly number[], first: number): number {
  let count = 0
  for (let entry = 0; entry < first; entry += 2) count += older[entry + 1]!
  // `older` also holds times, so V8 reads its counts as floats. Without `trunc`, it would box `used` in every window.
  return Math.trunc(count)
}

/** When the entry at `first` leaves the window, and as many after it as it takes to free `units`. */
function leftAt({ older, expiresAt }: Window, first: number, units: number, windowMs: number): number {
  for (let entry = first; older && entry < older.length; entry += 2) {
    units -= older[entry + 1]!
    if (units <= 0) return older[entry]! + windowMs
  }
  return expiresAt
}

/** How a window stands without this cost. It is apart from `take`, which is then small enough for V8 to inline. */
function uncharged(window: Window, first: number, used: number, terms: Terms, now: number, cost: number) {
  const { windowMs } = terms.counter
  const excess = used + cost - terms.limit
  const waitMs = excess > 0 ? leftAt(window, first, excess, windowMs) - now : 0
  const resetMs = used > 0 ? leftAt(window, first, 0, windowMs) - now : 0
  return standing<Window>(waitMs, used, terms.limit - used, resetMs)
}

/** Makes the newest entry one of the older. */
function close(window: Window, sliced: boolean, windowMs: number): void {
  const newestAt = window.expiresAt - windowMs
  // Redis need not store a time that is the end of a slice. The oldest is stored anyway, so it stays exact.
  const closedAt = sliced ? endOfSlice(sliceOf(newestAt, windowMs), windowMs) : newestAt
  if (window.older?.length) window.older.push(closedAt, window.newest)
  else window.older = [newestAt, window.newest]
  window.newest = 0
}

export const rollingWindow: Algorithm<Window> = {
  take(state, terms, now, cost, patienceMs) {
    const { limit } = terms
    const { windowMs } = terms.counter
    const window = state ?? new Window(now + windowMs)
    const { older } = window
    const first = older ? placesGone(older, windowMs, now) : 0
    let used = first > 0 ? window.used - countBefore(older!, first) : window.used

    if (used + cost > limit || patienceMs === LOOK) {
      const before = uncharged(window, first, used, terms, now, cost)
      if (before.waitMs > patienceMs) return before
    }

    const newestAt = window.expiresAt - windowMs
    const at = Math.max(now, newestAt)
    const added = Math.min(cost, MAX_COUNT - used)
    const sliced = limit > SLICES || used > SLICES
    if (first > 0) older!.splice(0, first)
    if (window.newest > 0 && !merges(at, newestAt, sliced, windowMs)) close(window, sliced, windowMs)
    used += added
    window.expiresAt = at + windowMs
    window.used = used
    window.newest += added
    const oldestAt = window.older?.length ? window.older[0]! : at
    return standing(0, used, limit - used, oldestAt + windowMs - now, window, at)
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
