import { digest } from '../base/digest.js'
import { invalid } from '../base/errors.js'

/** Counted as text. `undefined`, `null` and `''` mean that the caller lacks the attribute. */
export type AttributeValue = string | number | bigint | boolean | readonly string[] | null | undefined

/** The attributes of one caller, such as `{ ip, endpoint, user }`. */
export type Subject = Readonly<Record<string, AttributeValue>>

/** The attributes that the adapters supply themselves. */
export const BUILT_IN: readonly string[] = ['ip', 'endpoint', 'method']

const MAX_KEY_LENGTH = 64
/** What gives a key its structure, and what would not survive UTF-8 or could act on a terminal. */
const SPECIAL = /[#%|~\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/u
const EVERY_SPECIAL = new RegExp(SPECIAL, 'gu')

/** An attribute as text, or undefined if the caller lacks it. */
export function textOf(value: unknown, attribute: string): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : value
  if (value === undefined || value === null || Number.isNaN(value)) return undefined
  if (typeof value !== 'object' && typeof value !== 'function') return String(value)
  // An id object, such as MongoDB's, writes itself out. Any other would put all callers under one key.
  const text = typeof value === 'object' && typeof value.toString === 'function' ? String(value) : undefined
  if (text === undefined || text.includes('[object ')) {
    throw invalid(`the attribute '${attribute}'`, value, 'use a string or a number')
  }
  return text || undefined
}

// How values become a client key is stored format: see docs/storage.md.

export function keyPart(text: string): string {
  if (!SPECIAL.test(text)) return text
  return text.replace(EVERY_SPECIAL, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/** Stands in for an attribute that the caller lacks, and equals no real value. */
export const standIn = (client: string) => `~${keyPart(client)}`

export const joinParts = (start: string | undefined, part: string) =>
  start === undefined ? part : `${start}|${part}`

export function shorten(key: string): string {
  return key.length > MAX_KEY_LENGTH ? `#${digest(key).slice(0, 22)}` : key
}
