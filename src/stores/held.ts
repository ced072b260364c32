import type { Check } from '../core/check.js'
import { shownKey, storedKey } from '../core/client-key.js'
import type { Listed, Listing, Search } from '../core/listing.js'

export type Held = Pick<Check, 'counter' | 'key'>

/** Keeps something for some clients on the way to Redis. */
interface Holder {
  held(): Iterable<Held>
}

/**
 * Lists the clients for whom this process holds a waiting change, a denial or a lease. A scan of Redis does not
 * lead to those: Redis may not know the client yet, and has only the digest of a long key.
 */
export class HeldListing implements Listing {
  constructor(private readonly holders: readonly Holder[]) {}

  *list({ counters, locksOnly, matches }: Search): Iterable<Listed[]> {
    if (locksOnly) return
    // By identity, since the policy may have been compiled again.
    const wanted = new Map(counters.map((counter) => [counter.identity, counter]))
    yield this.holders
      .flatMap((holder) => [...holder.held()])
      .flatMap(({ counter: { identity }, key }) => {
        const counter = wanted.get(identity)
        if (!counter || !matches(counter, storedKey(counter, key))) return []
        return { counter, key, shownKey: shownKey(counter, key), blockedMs: 0 }
      })
  }
}
