import type { Counter } from '../../../core/check.js'
import { HEAD_SIZE } from '../layouts.js'

// Format 1's values, and what each is in format 2. One starts with its kind (1 byte) and its expiry (6). A state goes
// on as in format 2, but for the two algorithms below. A lockout goes on with the lock, and then any state.

const STATE = 1
const LOCKED = 2
/** Where the lock starts and ends in a value of the kind `LOCKED`. Its bytes are the same in format 2. */
const LOCK_FROM = 7
const LOCK_TO = 21
/** No release wrote an expiry outside these. */
const EARLIEST = Date.UTC(2020, 0)
const LATEST = Date.UTC(2200, 0)

// A rolling window's older entries, and the first byte of one that format 2 writes in full.
const FIRST_ENTRY = 17
const ENTRY_SIZE = 11
const IN_FULL = 255
/** Entries in full are read under any layout. They are packed again as the window moves on. */
const ANY_LAYOUT = 2

// A log's count of expired members, and the time of its oldest live one.
const LOG_DEAD_AT = 18
const LOG_OLDEST_AT = 22
const LOG_SIZE = 28

export interface OldValue {
  readonly expiresAt: number
  readonly state: Buffer | undefined
  readonly lock: Buffer | undefined
}

/** A member of a sorted set, and its score. */
export type Member = readonly [member: Buffer, score: number]

/** Undefined for anything that format 1 did not write. */
export function parseOldValue(value: Buffer): OldValue | undefined {
  if (value.length < HEAD_SIZE) return undefined
  const expiresAt = value.readUIntBE(1, 6)
  if (expiresAt < EARLIEST || expiresAt > LATEST) return undefined
  if (value[0] === STATE) return { expiresAt, state: value, lock: undefined }
  if (value[0] !== LOCKED || value.length < LOCK_TO) return undefined
  const state = parseOldValue(value.subarray(LOCK_TO))?.state
  return { expiresAt, state, lock: value.subarray(LOCK_FROM, LOCK_TO) }
}

export const endOf = (lock: Buffer) => lock.readUIntBE(6, 6)

/** The state in format 2, but for its first byte, and the members of its set. Undefined if it is damaged. */
export function convertState(
  { algorithm, windowMs }: Counter,
  state: Buffer,
  members: readonly Member[],
): [Buffer, readonly Member[]] | undefined {
  if (algorithm === 'sliding-log') return convertLog(state, members)
  if (algorithm !== 'rolling-window' || state.length === HEAD_SIZE) return [state, members]
  const converted = convertRollingWindow(state, windowMs)
  return converted && [converted, members]
}

/** Leaves out the members that had expired. */
function convertLog(state: Buffer, members: readonly Member[]): [Buffer, Member[]] | undefined {
  if (state.length !== LOG_SIZE) return undefined
  const live = members.filter(([, at]) => at >= state.readUIntBE(LOG_OLDEST_AT, 6))
  if (live.length === 0) return undefined
  const converted = Buffer.from(state)
  converted.writeUInt32BE(0, LOG_DEAD_AT)
  converted.writeUIntBE(live[0]![1], LOG_OLDEST_AT, 6)
  return [converted, live]
}

function convertRollingWindow(state: Buffer, windowMs: number): Buffer | undefined {
  if (state.length <= FIRST_ENTRY || (state.length - FIRST_ENTRY) % ENTRY_SIZE !== 0) return undefined
  const newestAt = state.readUIntBE(1, 6) - windowMs
  const oldestAt = state.readUIntBE(FIRST_ENTRY, 6)
  const entries: Buffer[] = []
  let lastAt = oldestAt
  for (let from = FIRST_ENTRY; from < state.length; from += ENTRY_SIZE) {
    const at = state.readUIntBE(from, 6)
    if (at < lastAt || at > newestAt || newestAt - at >= 2 ** 40) return undefined
    entries.push(Buffer.of(IN_FULL), fiveBytes(at - lastAt), state.subarray(from + 6, from + ENTRY_SIZE))
    lastAt = at
  }
  const ages = [fiveBytes(newestAt - oldestAt), fiveBytes(newestAt - lastAt)]
  return Buffer.concat([state.subarray(0, FIRST_ENTRY), ...ages, Buffer.of(ANY_LAYOUT), ...entries])
}

function fiveBytes(number: number): Buffer {
  const bytes = Buffer.alloc(5)
  bytes.writeUIntBE(number, 0, 5)
  return bytes
}
