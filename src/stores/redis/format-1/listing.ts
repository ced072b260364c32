import type { Listed, Search } from '../../../core/listing.js'
import type { Copier } from './copier.js'
import type { EarlierIds } from './earlier-ids.js'
import { checkKeyOf, type FoundKey, oldIdOf } from './names.js'
import type { Scanner } from './scanner.js'

/**
 * Copies the old clients that a search is for, so that the store's own listing finds them. It lists only those
 * that cannot be copied until they return, under their old names, by which they can be reset.
 */
export async function* listOld(
  { counters, locksOnly, matches }: Search,
  scanner: Scanner,
  copier: Copier,
  earlier: EarlierIds,
): AsyncIterable<Listed[]> {
  const byId = Map.groupBy(counters, oldIdOf)
  const visit = (old: FoundKey) =>
    (old.isSet ? [] : (byId.get(old.id) ?? [])).map(async (counter): Promise<Listed[]> => {
      const key = checkKeyOf(counter, old.client)
      if (key !== undefined) return copier.copy(old, { counter, key }).then(() => [])
      const blockedMs = matches(counter, old.client) ? await copier.blockedMsOf(old) : undefined
      if (blockedMs === undefined || (locksOnly && blockedMs === 0)) return []
      return [{ counter, key: old.client, shownKey: old.client, blockedMs }]
    })
  const copyLocks = (old: FoundKey) =>
    counters
      .filter((counter) => earlier.of(counter).includes(old.id))
      .map((counter) => copier.copyFoundLock(old, counter))
  for await (const { keys } of scanner.pages()) {
    await Promise.all(keys.flatMap(copyLocks))
    yield (await Promise.all(keys.flatMap(visit))).flat()
  }
}
