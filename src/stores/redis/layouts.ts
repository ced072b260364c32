// What the two ends of lua/decide.lua agree on. The script gets each of these by its name.
// Formats are those of Lua's `struct`: `B` is a byte, `d` a double, and `I6` a whole number of six bytes.

/** serial, deadline, and how many checks, states and locks there are. */
export const HEADER = '<ddBBB'
export const HEADER_SIZE = 19

/** A byte each: whether it ends its request; its mode, or its kind of adjustment; its terms, state, lock and set. */
export const CHECK_SIZE = 6
/** Checks, terms and keys are numbered in one byte. */
export const MAX_CHECKS = 255

// The kinds of adjustment. They come after the modes.
export const REFUND = 4
export const DEBT = 5
export const RENEW = 6
export const BLOCK = 7
export const RESET = 8

/** The rule's place in the lock index, the algorithm, flags, windowMs, cost, limit, burst. The rest is read if needed. */
export const TERMS = '<BBBdddd'
export const MAX_DELAY_AT = 35
/** The end of the calendar's present period, and of the next. */
export const PERIOD_AT = 43
/** The time, id and generation of the charge that is adjusted. */
export const RECEIPT_AT = 59
/** Where the lockout details start: how many steps (a byte), the steps, and the shown key after its length (two bytes). */
export const DETAILS_AT = 76
export const TERMS_SIZE = 80
// The flags of the terms.
export const DRY_RUN = 1
export const LOCKS_WHEN_FULL = 2
/** Sent as the cost of a check that `needsRoom`. */
export const NEEDS_ROOM = -1

/** serial, Redis's time. */
export const REPLY_HEADER = '<dd'
export const REPLY_HEADER_SIZE = 16
/** verdict, generation, whether the rule may have locks, used, remaining, resetMs, waitMs, the charge's id. */
export const OUTCOME = '<BBBddddd'
export const OUTCOME_SIZE = 43
export const LONE_REPLY = REPLY_HEADER + OUTCOME

/** Stands for a key's expiry when a write leaves it as it is. */
export const IN_PLACE = -1

// Stored format: see docs/storage.md.

/** What every state starts with: its generation, its expiry and a count. */
export const HEAD = '>BI6I5'
export const HEAD_SIZE = 12
/** A lock: when it is forgotten, when it ends, its strikes, whether it stands for a full count. The shown key follows. */
export const LOCK = '>I6I6BB'
export const LOCK_SIZE = 14
export const LOCK_PLACES = 32
export const LOCK_INDEX_SIZE = 6 * (1 + LOCK_PLACES)
