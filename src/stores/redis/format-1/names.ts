import { digest } from '../../../base/digest.js'
import { type Counter, idOf } from '../../../core/check.js'
import { DIGEST_LENGTH, storedPart } from '../../../core/client-key.js'

// How format 1 named its keys. `hg` is the prefix, and on Cluster the first three had a hash tag after it.
//   hg:<id>:<client>           a count and its lockout. A client over 64 characters was '#' and its digest
//   hg:<id>+<client>           the set of a log, or of slots
//   hg:sent:<sender>:<slot>    a receipt
//   hg:{top}<rule>:<minute>    a tally of rejections
//   hg:{top}rules              the catalog

/** One client's keys under one counter. */
export interface OldKey {
  /** Which batcher's hash tag it has. */
  readonly shard: number
  readonly id: string
  readonly client: string
}

/** An old key as a scan finds it. */
export interface FoundKey extends OldKey {
  readonly isSet: boolean
}

const MAX_CLIENT_LENGTH = 64
/** How long a receipt lived, and so for how long an old server leaves a trace. */
export const RECEIPT_MS = 60_000

const ids = new WeakMap<Counter, string>()

export function oldIdOf(counter: Counter): string {
  let id = ids.get(counter)
  if (id === undefined) {
    id = idOf(counter.format1Identity)
    ids.set(counter, id)
  }
  return id
}

export const isTooLong = (key: string) => key.length > MAX_CLIENT_LENGTH

export const oldClientOf = (key: string) => (isTooLong(key) ? `#${digest(key).slice(0, 22)}` : key)

/** Whether it is the digest of a whole key that was too long. */
export const isShortened = (client: string) => /^#[\w-]{22}$/.test(client)

/** The client without what may be a secret. This needs nothing of its rule, so any server can rename any key. */
export function hiddenClientOf(client: string): string {
  if (isShortened(client)) return client
  return client
    .split('|')
    .map((part) => storedPart(part, 'ip'))
    .join('|')
}

/** The key that a check for this client would have, or its stored form. Undefined if the name does not tell. */
export function checkKeyOf({ by }: Counter, client: string): string | undefined {
  // The digest of a lone value is the same one in both formats, cut shorter.
  if (isShortened(client)) return by.length === 1 ? client.slice(0, 1 + DIGEST_LENGTH) : undefined
  const isKeptWhole = (attribute: string | undefined) => attribute === 'endpoint' || attribute === 'method'
  return client.split('|').some((part, i) => part[0] === '#' && isKeptWhole(by[i])) ? undefined : client
}

export const namesOf = (start: string, { id, client }: OldKey): [value: string, set: string] => [
  `${start}${id}:${client}`,
  `${start}${id}+${client}`,
]

/** `rest` is a key's name after the prefix and the hash tag. */
export function parseOldName(shard: number, rest: string): FoundKey | undefined {
  const [, id, separator, client] = /^([\w-]{8})([:+])(.+)$/s.exec(rest) ?? []
  if (!id || !client) return undefined
  return { shard, id, client, isSet: separator === '+' }
}

/** A longer prefix, such as 'hg:payments', can look like ours and an id. So can a client such as 'customer:7'. */
export const mayBeOfLongerPrefix = ({ client }: OldKey) =>
  /^(\{\w+\}|[\w-]{8}[:+=/!^]|(sent|reply):)/.test(client)

export const isReceipt = (rest: string) => /^sent:[\w-]{12}:\d+$/.test(rest)

/** `rest` is a key's name after the prefix. */
export const isTally = (rest: string) => /^\{top\}[\w-]{8}:\d+$/.test(rest)

export const oldCatalogKey = (prefix: string) => `${prefix}:{top}rules`

// The keys that moving adds.

/** `id` is the counter's, or for a lockout from under an earlier window or algorithm, that of the old key. */
export const copyRecordKey = (start: string, id: string, storedKey: string) => `${start}${id}^${storedKey}`

export const statusKeys = (start: string) => [`${start}format-1`, `${start}format-1-turn`]
