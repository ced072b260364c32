import { cleanAddress } from '../base/address.js'
import { digest } from '../base/digest.js'

// A client key says who is counted: the values of a rule's `by`, escaped and joined. It has three forms.
//   whole   alice|sk_live_51Habcdefghijklmnop   in a check
//   stored  alice|#nvGC8erltT_ctt13             in Redis, where no value that may be a secret goes
//   shown   alice|sk_l…mnop#nvGC8erltT_ctt13    to people. It holds the stored form, so it can be looked up
// The first two are stored format: see docs/storage.md.

/** How a rule's keys are made up. */
export interface KeyShape {
  /** The attribute of each part; none for `'global'`. */
  readonly by: readonly string[]
  /** The attributes that the user has said are no secret. */
  readonly reveal: readonly string[]
}

/** A value of this length or more may be a secret. */
const SECRET_LENGTH = 20
/** 96 bits. With one character more, a key would no longer fit Redis's 32-byte allocation. */
export const DIGEST_LENGTH = 16
/** The digest at the end of a part that is stored as one. */
export const MASKED = new RegExp(`#[\\w-]{${DIGEST_LENGTH}}$`)
const MAX_BUILT_IN_LENGTH = 64
const MAX_REVEALED_LENGTH = 256
/** How much of each end of a value its masked form shows. */
const HINT_LENGTH = 4

/** What gives a key its structure, and what would not survive UTF-8 or could act on a terminal. */
const SPECIAL = /[#%|~\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/u
const EVERY_SPECIAL = new RegExp(SPECIAL, 'gu')

export const escapeUnit = (unit: string) => `%${unit.charCodeAt(0).toString(16).padStart(4, '0')}`

/** Whether a value is its own part of a key. */
export const isPlainPart = (value: string) => !SPECIAL.test(value)

export function keyPart(value: string): string {
  // A search is slow on a string that is still in pieces, as `user:${id}` is. Reading a character joins them.
  value.charCodeAt(0)
  return isPlainPart(value) ? value : value.replace(EVERY_SPECIAL, escapeUnit)
}

/** Undoes `keyPart`. */
export const valueOfPart = (part: string) =>
  part.replace(/%([\da-f]{4})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))

/** Stands in for an attribute that the caller lacks, and equals no real value. */
export const standIn = (client: string) => `~${keyPart(client)}`

export const joinParts = (start: string | undefined, part: string) =>
  start === undefined ? part : `${start}|${part}`

/** Gives a stored key back unchanged. */
export function storedKey(shape: KeyShape, key: string): string {
  return key.length < SECRET_LENGTH ? key : mapParts(shape, key, storedPart)
}

export function shownKey(shape: KeyShape, key: string): string {
  if (key.length < SECRET_LENGTH) return key
  return mapParts(shape, key, (part, attribute) => {
    const stored = storedPart(part, attribute)
    const revealed = shape.reveal.includes(attribute) && part.length <= MAX_REVEALED_LENGTH
    return stored === part || revealed ? part : hintOf(part) + stored
  })
}

/** A key that finds the same counts as the one that was shown. */
export function keyFromShown(shown: string): string {
  return shown.replace(/[^|#]*#/g, '#')
}

export function storedPart(part: string, attribute: string): string {
  if (lengthOfValue(part) < SECRET_LENGTH || isBuiltIn(part, attribute)) return part
  return `#${digest(part).slice(0, DIGEST_LENGTH)}`
}

const lengthOfValue = (part: string) => (part.includes('%') ? part.replace(/%.{4}/g, '%') : part).length

/** Outside HTTP any text may be passed as `ip`, an API key too, so only a real address counts as one. */
function isBuiltIn(part: string, attribute: string): boolean {
  if (part.length > MAX_BUILT_IN_LENGTH) return false
  if (attribute === 'endpoint' || attribute === 'method') return true
  const address = part[0] === '~' ? part.slice(1) : attribute === 'ip' && part
  return address !== false && address.includes(':') && cleanAddress(address) !== undefined
}

function hintOf(part: string): string {
  // Half of a surrogate pair is no text.
  return `${part.slice(0, HINT_LENGTH)}…${part.slice(-HINT_LENGTH)}`.replace(/\p{Cs}/gu, '')
}

function mapParts(
  { by }: KeyShape,
  key: string,
  change: (part: string, attribute: string) => string,
): string {
  if (by.length === 1) return change(key, by[0]!)
  return key
    .split('|')
    .map((part, i) => change(part, by[i]!))
    .join('|')
}
