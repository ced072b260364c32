import { digest } from '../../base/digest.js'
import type { Counter } from '../../core/store.js'

// Everything in this file is stored format: see docs/storage.md.

/**
 * Hash tags for Cluster, one in the middle of each twelfth of the slots. Twelve divide evenly among 2, 3, 4 or 6
 * masters, and more would make batches too small to pay for their script call.
 */
export const TAGS = 't3 f1 yx e1 w3 hz mz jb wa 8p nz ib'.split(' ')

/** Goes by the client key alone, so that rules by the same attribute are decided in one script. FNV-1a. */
export function tagIndex(clientKey: string): number {
  let hash = 0x811c9dc5
  for (let i = 0; i < clientKey.length; i++) hash = Math.imul(hash ^ clientKey.charCodeAt(i), 0x01000193)
  // FNV leaves the last character out of the top bits; one more multiplication brings it in.
  return ((Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) >>> 16) * TAGS.length) >>> 16
}

export function counterId({ identity, unnamed, owner }: Counter): string {
  return digest(unnamed ? identity + owner.mount : identity).slice(0, 8)
}

/** What the keys of one batcher start with. */
export const keyStart = (prefix: string, tag?: string) => (tag ? `${prefix}:{${tag}}` : `${prefix}:`)
export const stateStart = (batcher: string, id: string) => `${batcher}${id}:`
export const setStart = (batcher: string, id: string) => `${batcher}${id}+`
export const receiptKey = (batcher: string, sender: string, slot: number) =>
  `${batcher}sent:${sender}:${slot}`

export const policyKey = (prefix: string) => `${prefix}:policy`
export const catalogKey = (prefix: string) => `${prefix}:{top}rules`
export const tallyKey = (prefix: string, rule: string, minute: number) =>
  `${prefix}:{top}${digest(rule).slice(0, 8)}:${minute}`
