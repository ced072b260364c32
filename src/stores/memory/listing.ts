import { shownKey, storedKey } from '../../core/client-key.js'
import { countIn } from '../../core/judge.js'
import type { Listed, Listing, Search } from '../../core/listing.js'
import type { MemoryStore } from './memory-store.js'

export class MemoryListing implements Listing {
  constructor(
    private readonly store: MemoryStore,
    private readonly clock: () => number,
  ) {}

  /** Gives a counter's clients at once, so that the tables may change while they are dealt with. */
  *list({ counters, locksOnly, matches }: Search): Iterable<Listed[]> {
    for (const counter of counters) {
      const now = this.clock()
      const found: Listed[] = []
      const isMeant = (key: string) => matches(counter, storedKey(counter, key))
      for (const [key, lock] of this.store.locks.get(counter.lockIdentity)?.entries(now) ?? []) {
        if (isMeant(key))
          found.push({
            counter,
            key,
            shownKey: lock.shownKey ?? key,
            blockedMs: Math.max(0, lock.endsAt - now),
          })
      }
      const states = locksOnly ? undefined : this.store.states.get(counter.identity)
      for (const [key, state] of states?.entries(now) ?? []) {
        if (countIn(state) && isMeant(key))
          found.push({ counter, key, shownKey: shownKey(counter, key), blockedMs: 0 })
      }
      yield found
    }
  }
}
