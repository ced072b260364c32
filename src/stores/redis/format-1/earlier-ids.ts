import { algorithms } from '../../../core/algorithms/index.js'
import { type Counter, idOf } from '../../../core/check.js'
import { oldIdOf } from './names.js'

const upTo = (last: number) => Array.from({ length: last }, (_, i) => i + 1)
const times = (unitMs: number, counts: number[]) => counts.map((count) => count * unitMs)

/** The windows that are tried, as docs/storage.md lists them. Format 1 wrote 'month' as 0. */
const WINDOWS = new Set([
  ...[0, 100, 200, 250, 500],
  ...[1000, 60_000, 3_600_000].flatMap((unitMs) => times(unitMs, [...upTo(60), 90, 120])),
  ...times(86_400_000, [...upTo(31), 60, 90, 180, 365, 366]),
])

/** Each once: 'gcra' has the code of 'token-bucket'. */
const CODES = [...new Set(Object.values(algorithms).map(({ code }) => code))]

/** The ids that a named rule had in format 1 under any algorithm and any usual window. */
function possibleIdsOf({ lockIdentity, identity }: Counter): string[] {
  // An unnamed rule's lockouts do not outlast a change.
  if (lockIdentity === identity || !lockIdentity.startsWith('[')) return []
  const [name, route, by] = JSON.parse(lockIdentity)
  return CODES.flatMap((code) =>
    Array.from(WINDOWS, (window) => idOf(JSON.stringify([name, route, code, window, by, '']))),
  )
}

interface Found {
  readonly possible: readonly string[]
  /** How many other ids had been seen when `ids` were picked from those. */
  readonly among: number
  readonly ids: readonly string[]
}

/**
 * Finds where a named rule's lockouts are if its window or algorithm has changed since format 1. An old key names
 * its rule only by a digest that has both in it, so this tries the usual ones against the ids that Redis has.
 */
export class EarlierIds {
  readonly #found = new WeakMap<Counter, Found>()

  /** `seen` only grows. */
  constructor(private readonly seen: ReadonlySet<string>) {}

  of(counter: Counter): readonly string[] {
    const { seen } = this
    const own = oldIdOf(counter)
    const among = seen.size - Number(seen.has(own))
    if (among === 0) return []
    let found = this.#found.get(counter)
    if (found?.among !== among) {
      const possible = found?.possible ?? possibleIdsOf(counter)
      found = { possible, among, ids: possible.filter((id) => id !== own && seen.has(id)) }
      this.#found.set(counter, found)
    }
    return found.ids
  }
}
