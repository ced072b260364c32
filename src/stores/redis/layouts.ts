// What the two ends of lua/decide.lua agree on. The script gets each of these by its name.
// Formats are those of Lua's `struct`: `B` is a byte, `d` a double, and `I6` a whole number of six bytes.

// Clients send text for a fraction of what a Buffer costs them, and text is UTF-8. So what goes to Redis has only
// bytes below 128, and a whole number goes as two of seven bytes each: `low + 2 * high`.
export const NUMBER = '<I7I7'
export const NUMBER_SIZE = 14

/** A whole number, as `NUMBER`. A fraction is dropped, and infinity becomes the largest. */
export function packed(number: number): string {
  const whole = Math.min(number, Number.MAX_SAFE_INTEGER)
  const a = whole >>> 0
  const b = (whole / 2 ** 32) >>> 0
  // biome-ignore format: a row each for `low` and `high`
  return String.fromCharCode(
    a & 127, (a >> 8) & 127, (a >> 16) & 127, (a >> 24) & 127, b & 127, (b >> 8) & 127, b >> 16,
    (a >> 1) & 64, (a >> 9) & 64, (a >> 17) & 64, (a >> 25) & 64, (b >> 1) & 64, (b >> 9) & 64, 0,
  )
}

/** A whole number below this can go in one field of seven bytes, as `field % NARROW_MODULUS`. */
export const NARROW_BELOW = 2 ** 31
export const NARROW_MODULUS = 2 ** 32 - 8

/** Each byte's top bit moves up 32 places and down 3. The modulus brings it back, since it turns 2³² into 2³. */
export function packedNarrow(a: number): string {
  // biome-ignore format: a row each for the number's bytes and for their top bits
  return String.fromCharCode(
    a & 127, (a >> 8) & 127, (a >> 16) & 127, a >> 24,
    (a >> 3) & 16, (a >> 11) & 16, (a >> 19) & 16,
  )
}

/** A whole number below 256, as `BB`. */
export const packedCount = (count: number) => String.fromCharCode(count & 127, (count >> 1) & 64)

/** serial and deadline; and how many checks, states and locks there are. */
export const BATCH_HEADER = '<I7I7I7I7BBBBBB'
export const BATCH_HEADER_SIZE = 2 * NUMBER_SIZE + 6
/** For a lone request: serial, deadline, and the time that it expects or 0; and in a byte, its mode or its kind of adjustment. */
export const REQUEST_HEADER = '<I7I7I7I7I7I7B'
export const REQUEST_HEADER_SIZE = 3 * NUMBER_SIZE + 1

/**
 * A byte each: whether it ends its request; its mode, or its kind of adjustment; how many terms, states and locks come
 * before its own; and the number of its set, or 0. Under ALIKE only their shared mode is sent, and then,
 * if keys repeat, the byte for each check's state.
 */
export const CHECK_SIZE = 6
/**
 * As many as such a byte tells apart. Callers often come in powers of two, and so leave no small batch over.
 * Sets can count from 1, since `weightOf` lets a batch have only half as many.
 */
export const MAX_CHECKS = 128

// The kinds of adjustment. They come after the modes.
export const REFUND = 4
export const DEBT = 5
export const RENEW = 6
export const BLOCK = 7
export const RESET = 8

/** In a byte each, the rule's place in the lock index, the algorithm and flags; then windowMs, limit, cost, burst. */
export const WIDE_FORMAT = '<BBBI7I7I7I7I7I7I7I7'
export const WIDE_TERMS_SIZE = 3 + 4 * NUMBER_SIZE
export const FLAGS_AT = 2
/**
 * Most checks have small numbers, a burst that is their limit, and a cost that can be charged. Their terms have the same
 * three bytes, which few scripts read, and then windowMs, limit and cost.
 */
export const NARROW_TERMS = 'xxxI7I7B'
export const NARROW_FORMAT = `<${NARROW_TERMS}`
export const NARROW_TERMS_SIZE = 18
export const MAX_NARROW_COST = 127
/** Under a calendar, the end of the present period takes the place of windowMs. No window is this long. */
export const LEAST_PERIOD_END = 1e11
// Under LONG_TERMS, these follow.
export const MAX_DELAY_AT = WIDE_TERMS_SIZE
/** The end of the calendar's next period. */
export const NEXT_PERIOD_AT = MAX_DELAY_AT + NUMBER_SIZE
/** The time and id of the charge that is adjusted, and its generation in a byte. */
export const RECEIPT_AT = NEXT_PERIOD_AT + NUMBER_SIZE
export const LONG_TERMS_SIZE = RECEIPT_AT + 2 * NUMBER_SIZE + 1
// The flags of the terms.
export const DRY_RUN = 1
export const LOCKS_WHEN_FULL = 2
export const NEEDS_ROOM = 4

/** serial, Redis's time. */
export const REPLY_HEADER = '<dd'
export const REPLY_HEADER_SIZE = 16
// An outcome starts with a byte that adds up its verdict, `HAS_LOCKS` and its form, and a byte for its generation.
// Then come used, resetMs, the charge's id, waitMs and remaining. Lua hashes every byte that it packs, twice, so in a
// batch each outcome goes in the least form that holds it. Under UNROLLED, those of a request are all tiny, short or long.
/** The rule may have locks. Only a batch with locks is told. */
export const HAS_LOCKS = 8
/** There is no wait, the rest of the rule's capacity remains, and the id is the time. */
export const TINY_FORM = 0
export const TINY_OUTCOME = '<BBI4I4'
export const TINY_OUTCOME_SIZE = 10
/** The same, with another id. */
export const SHORT_FORM = 16
export const SHORT_OUTCOME = '<BBI4I4I6'
export const SHORT_OUTCOME_SIZE = 16
/** The same, with a wait. */
export const WAITING_FORM = 32
export const WAITING_OUTCOME = '<BBI4I4I6I4'
export const WAITING_OUTCOME_SIZE = 20
/** The same, with what remains. */
export const WHOLE_FORM = 48
export const WHOLE_OUTCOME = '<BBI4I4I6I4i6'
export const WHOLE_OUTCOME_SIZE = 26
/** For large numbers, and a reset that is below 0. */
export const LONG_FORM = 64
export const LONG_OUTCOME = '<BBddddd'
export const LONG_OUTCOME_SIZE = 42

/** Stands for a key's expiry when a write leaves it as it is. */
export const IN_PLACE = -1

// Stored format: see docs/storage.md.

/** What every state starts with: its generation, its expiry and a count. */
export const HEAD = '>BI6I5'
export const HEAD_SIZE = 12
// The longer states of lua/algorithms/rolling-window.lua, before its entries, and of bucket.lua.
export const ROLLING_STATE = `${HEAD}I5I5I5B`
export const ROLLING_STATE_SIZE = 28
export const BUCKET_STATE = `${HEAD}I6I5I5I6`
export const BUCKET_STATE_SIZE = 34
/** A lock: when it is forgotten, when it ends, its strikes, whether it stands for a full count. The shown key follows. */
export const LOCK = '>I6I6BB'
export const LOCK_SIZE = 14
export const LOCK_PLACES = 32
export const LOCK_INDEX_SIZE = 6 * (1 + LOCK_PLACES)
