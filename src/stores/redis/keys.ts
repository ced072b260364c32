import { digest } from '../../base/digest.js'
import type { Counter } from '../../core/check.js'
import { LOCK_PLACES } from './layouts.js'

// Everything in this file is stored format: see docs/storage.md.

/**
 * Hash tags for Cluster, one in the middle of each twelfth of the slots. Twelve divide evenly among 2, 3, 4 or 6
 * masters, and more would make batches too small to pay for their script call.
 */
export const TAGS = 't3 f1 yx e1 w3 hz mz jb wa 8p nz ib'.split(' ')

/** Goes by the stored client key alone, so that rules by the same attribute are decided in one script. FNV-1a. */
export function tagIndex(clientKey: string): number {
  let hash = 0x811c9dc5
  for (let i = 0; i < clientKey.length; i++) hash = Math.imul(hash ^ clientKey.charCodeAt(i), 0x01000193)
  // FNV leaves the last character out of the top bits; one more multiplication brings it in.
  return ((Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) >>> 16) * TAGS.length) >>> 16
}

const idOf = (identity: string) => digest(identity).slice(0, 8)

export const counterId = ({ identity }: Pick<Counter, 'identity'>) => idOf(identity)

/** Where in the lock index the rules of this name are, from 1. */
export const lockPlaceOf = (rule: string) => 1 + (Buffer.from(idOf(rule), 'base64url')[0]! % LOCK_PLACES)

/** What the keys of one batcher start with. */
export const keyStart = (prefix: string, tag?: string) => (tag ? `${prefix}:{${tag}}` : `${prefix}:`)

// A stored client key follows each of these three.
export const stateStart = (start: string, { identity }: Pick<Counter, 'identity'>) =>
  `${start}${idOf(identity)}=`
export const setStart = (start: string, { identity }: Pick<Counter, 'identity'>) =>
  `${start}${idOf(identity)}/`
export const lockStart = (start: string, { lockIdentity }: Pick<Counter, 'lockIdentity'>) =>
  `${start}${idOf(lockIdentity)}!`

export const lockIndexKey = (start: string) => `${start}locks`
export const receiptKey = (start: string, sender: string, slot: number) => `${start}reply:${sender}:${slot}`
export const clockKey = (start: string) => `${start}clock`

export const policyKey = (prefix: string) => `${prefix}:policy`
export const catalogKey = (prefix: string) => `${prefix}:{top}rules`
export const tallyKey = (prefix: string, rule: string, minute: number) =>
  `${prefix}:{top}${digest(rule).slice(0, 8)}:${minute}`
