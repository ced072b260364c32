import { hiddenClientOf, isShortened, isTooLong, mayBeOfLongerPrefix, type OldKey } from './names.js'

/** An old server has been at work within the last minute, so anything may turn up. */
export const SERVERS = 'servers'
/** Something that may be a secret stands in the clear. */
export const SECRETS = 'secrets'

/** What Redis has left of format 1: the two marks above, and the ids of counters. `<id>#` has only long keys. */
export type Leftovers = ReadonlySet<string>

export const isId = (entry: string) => entry !== SERVERS && entry !== SECRETS

export function leftoversOf(old: OldKey): string[] {
  const { id, client } = old
  if (isShortened(client)) return [`${id}#`]
  return hiddenClientOf(client) === client || mayBeOfLongerPrefix(old) ? [id] : [id, SECRETS]
}

export const mayHoldAny = (left: Leftovers | undefined, id: string) =>
  !left || left.has(SERVERS) || left.has(id) || left.has(`${id}#`)

export const mayHold = (left: Leftovers | undefined, id: string, key: string) =>
  !left || left.has(SERVERS) || left.has(isTooLong(key) || isShortened(key) ? `${id}#` : id)

export const covers = (left: Leftovers, found: Leftovers) => [...found].every((entry) => left.has(entry))
