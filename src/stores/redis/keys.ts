import { digest } from '../../base/digest.js'
import { type Counter, idOf } from '../../core/check.js'
import { LOCK_PLACES } from './layouts.js'

// Everything in this file is stored format: see docs/storage.md.

/**
 * Hash tags for Cluster, one in the middle of each twelfth of the slots. Twelve divide evenly among 2, 3, 4 or 6
 * masters, and more would make batches too small to pay for their script call.
 */
export const TAGS = 't3 f1 yx e1 w3 hz mz jb wa 8p nz ib'.split(' ')

/** 16 bits, by FNV-1a. */
export function hashOf(clientKey: string): number {
  let hash = 0x811c9dc5
  for (let i = 0; i < clientKey.length; i++) hash = Math.imul(hash ^ clientKey.charCodeAt(i), 0x01000193)
  // FNV leaves the last character out of the top bits; one more multiplication brings it in.
  return Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) >>> 16
}

/** Goes by the stored client key alone, so that rules by the same attribute are decided in one script. */
export const tagIndex = (clientKey: string) => (hashOf(clientKey) * TAGS.length) >>> 16

/** Where in the lock index the rules of this name are, from 1. */
export const lockPlaceOf = (rule: string) => 1 + (Buffer.from(digest(rule), 'base64url')[0]! % LOCK_PLACES)

/** What the keys of one batcher start with. */
export const keyStart = (prefix: string, tag?: string) => (tag ? `${prefix}:{${tag}}` : `${prefix}:`)
export const hasTag = (start: string) => start.includes('{')

// A stored client key follows each of these three.
export const stateStart = (start: string, { identity }: Pick<Counter, 'identity'>) =>
  `${start}${idOf(identity)}=`
export const setStart = (start: string, { identity }: Pick<Counter, 'identity'>) =>
  `${start}${idOf(identity)}/`
export const lockStart = (start: string, { lockIdentity }: Pick<Counter, 'lockIdentity'>) =>
  `${start}${idOf(lockIdentity)}!`

/** Takes apart the name of a state or a lock, which starts with the prefix. Undefined for any other key. */
export function parseClientKey(prefix: string, name: string) {
  const parts = /^(\{\w\w\})?([\w-]{8})([=!])/.exec(name.slice(prefix.length + 1))
  if (!parts) return undefined
  const [head, tag = '', id, kind] = parts
  return {
    start: `${prefix}:${tag}`,
    id: id!,
    isLock: kind === '!',
    key: name.slice(prefix.length + 1 + head.length),
  }
}

export const lockIndexKey = (start: string) => `${start}locks`
export const receiptKey = (start: string, sender: string, slot: number) => `${start}reply:${sender}:${slot}`
export const clockKey = (start: string) => `${start}clock`

export const policyKey = (prefix: string) => `${prefix}:policy`

export const monitoringStart = (prefix: string) => keyStart(prefix, 'top')
export const recordKey = (prefix: string, rule: string, minute: number) =>
  `${monitoringStart(prefix)}${digest(rule).slice(0, 8)}@${minute}`
export const mergingKey = (prefix: string) => `${monitoringStart(prefix)}merging`
export const catalogKeys = (prefix: string) => [
  `${monitoringStart(prefix)}catalog`,
  `${monitoringStart(prefix)}expiries`,
]
export const catalogMarkKey = (prefix: string, list: string) =>
  `${monitoringStart(prefix)}added:${digest(list).slice(0, 16)}`

/** Text that stands for itself in a pattern for SCAN. */
export const globEscaped = (text: string) => text.replace(/[*?[\]\\]/g, '\\$&')
