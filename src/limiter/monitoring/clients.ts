import type { Adjusted } from '../../core/adjustment.js'
import type { Check, Counter } from '../../core/check.js'
import { keyFromShown, storedKey, storedPart } from '../../core/client-key.js'
import type { Listed, Listing, Search } from '../../core/listing.js'

// Finding and clearing clients without knowing their keys, for the limiter and the command alike.

export interface BlockedEntry {
  rule: string
  /** As `top` gives it. */
  key: string
  blockedMs: number
  /** The rule is a dry run, so the client is let through. */
  dryRun?: true
}

/** A rule, and which of its clients are meant. */
export interface Selection {
  readonly rule: { readonly counters: readonly Counter[]; checkAll(key: string): Check[] }
  /** Tests a client key in its stored form. */
  matches(storedKey: string): boolean
}

/** A store to search, and for whom. */
export type Source = readonly [Listing, readonly Selection[]]

/** This many resets hold Redis for under a millisecond. */
const RESETS_AT_ONCE = 24

export const everyoneUnder = <R extends Selection['rule']>(rule: R) => ({ rule, matches: () => true })

/** For errors and notes: what each rule counts by. */
export const countedBy = (rules: readonly { name: string; by: readonly string[] }[]) =>
  [...new Set(rules.map(({ name, by }) => `${name} counts by ${by.join(' and ') || 'nothing'}`))].join('; ')

/** Matches the keys that have these parts. Where a part is undefined, any will do. */
export function havingParts(
  by: readonly string[],
  parts: readonly (string | undefined)[],
): Selection['matches'] {
  const wanted = parts.map((part, i) => part && storedPart(part, by[i]!))
  return (key) => key.split('|').every((part, i) => wanted[i] === undefined || wanted[i] === part)
}

/** Matches the keys that have at least one of these parts in its place. */
export function havingSomePart(by: readonly string[], parts: readonly string[]): Selection['matches'] {
  const wanted = parts.map((part, i) => storedPart(part, by[i]!))
  return (key) => key.split('|').some((part, i) => wanted[i] === part)
}

export function isShownKeyOf({ rule, matches }: Selection, shownKey: string): boolean {
  const counter = rule.counters[0]!
  return (
    shownKey.split('|').length === (counter.by.length || 1) &&
    matches(storedKey(counter, keyFromShown(shownKey)))
  )
}

/** The selected clients that have a count or a lock, a few at a time. One may come more than once. */
export async function* clientsOf<S extends Selection>(
  listing: Listing,
  selections: readonly S[],
  locksOnly = false,
): AsyncIterable<(Listed & { readonly selection: S })[]> {
  const byCounter = new Map(
    selections.flatMap((each) => each.rule.counters.map((counter) => [counter, each] as const)),
  )
  const search: Search = {
    counters: [...byCounter.keys()],
    locksOnly,
    matches: (counter, key) => byCounter.get(counter)!.matches(key),
  }
  for await (const found of listing.list(search)) {
    yield found.map((listed) => ({ ...listed, selection: byCounter.get(listed.counter)! }))
  }
}

/** Tells one client of one rule from all others. */
export const idOfClient = ({ counter, key }: Listed) => `${counter.lockIdentity} ${storedKey(counter, key)}`

/** The longest lockout first. A client who is locked out under one name on several routes is listed once. */
export async function lockouts(sources: readonly Source[]): Promise<BlockedEntry[]> {
  const entries = new Map<string, BlockedEntry>()
  for (const [listing, selections] of sources) {
    for await (const found of clientsOf(listing, selections, true)) {
      for (const { counter, shownKey: key, blockedMs } of found) {
        const { rule, dryRun } = counter
        const id = JSON.stringify([rule, key, dryRun])
        if (blockedMs > (entries.get(id)?.blockedMs ?? 0))
          entries.set(id, { rule, key, blockedMs, ...(dryRun && { dryRun }) })
      }
    }
  }
  return [...entries.values()].sort((a, b) => b.blockedMs - a.blockedMs)
}

/** Resets the clients, and resolves with how many had something to forget. `reset` must reject if it fails. */
export async function resetEach(
  clients: readonly (Listed & { readonly selection: Selection })[],
  reset: (checks: readonly Check[]) => Promise<readonly Adjusted[]>,
): Promise<number> {
  const distinct = [...new Map(clients.map((client) => [idOfClient(client), client])).values()]
  let count = 0
  for (let from = 0; from < distinct.length; from += RESETS_AT_ONCE) {
    const some = distinct.slice(from, from + RESETS_AT_ONCE)
    const answers = await Promise.all(some.map(({ selection, key }) => reset(selection.rule.checkAll(key))))
    count += answers.filter((adjusted) => adjusted.some(({ changed }) => changed)).length
  }
  return count
}
