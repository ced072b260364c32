import type { Adjustment } from '../../core/adjustment.js'
import type { Check, Counter } from '../../core/check.js'
import type { Stamp } from './batch.js'
import { lockPlaceOf } from './keys.js'
import { DRY_RUN, LOCKS_WHEN_FULL, NEEDS_ROOM, packed } from './layouts.js'
import { featuresOf } from './script.js'

const ZERO = packed(0)
const NO_PERIOD = ZERO + ZERO
const NO_RECEIPT = `${ZERO}${ZERO}\0`

/** Packs the terms of one counter's checks: see layouts.ts. The counters of many routes often share one of these. */
export class Terms {
  readonly lockPlace: number
  readonly features: number
  /** The lockout's steps, packed. */
  readonly steps: string
  /** The same for counters that can share their terms. */
  readonly shape: string
  readonly #start: string
  readonly #startIfNeedsRoom: string
  readonly #maxDelay: string
  /** The short part as it was last packed, and what from. Most rules give every check the same. */
  #last = { cost: -1, limit: 0, burst: 0, needsRoom: false, text: '' }

  /** In the batch that is being encoded, the terms that were sent last and their number. */
  sent = ''
  number = 0
  encoding = 0

  constructor({ rule, traits, dryRun, locksWhenFull, windowMs, maxDelayMs, blockForMs }: Counter) {
    const flags = (dryRun ? DRY_RUN : 0) + (locksWhenFull ? LOCKS_WHEN_FULL : 0)
    const startWith = (more: number) =>
      String.fromCharCode(this.lockPlace, traits.code, flags + more) + packed(windowMs)
    this.lockPlace = lockPlaceOf(rule)
    this.features = featuresOf(traits)
    this.steps = String.fromCharCode(blockForMs.length) + blockForMs.map(packed).join('')
    this.#start = startWith(0)
    this.#startIfNeedsRoom = startWith(NEEDS_ROOM)
    this.#maxDelay = packed(maxDelayMs)
    this.shape = this.#start + this.#maxDelay + this.steps
  }

  /** The part that every script reads. It is the very same string for as long as its numbers are the same. */
  short(check: Check, adjustment: Adjustment | undefined): string {
    const { limit, burst } = check
    const cost = adjustment ? amountOf(adjustment) : check.cost
    const needsRoom = !adjustment && check.needsRoom === true
    const last = this.#last
    if (cost === last.cost && limit === last.limit && burst === last.burst && needsRoom === last.needsRoom)
      return last.text

    const packedLimit = packed(limit)
    const amounts = packed(cost) + packedLimit + (burst === limit ? packedLimit : packed(burst))
    this.#last = {
      cost,
      limit,
      burst,
      needsRoom,
      text: (needsRoom ? this.#startIfNeedsRoom : this.#start) + amounts,
    }
    return this.#last.text
  }

  /** The part that follows it under LONG_TERMS. */
  long(check: Check, adjustment: Adjustment | undefined, stamp: Stamp): string {
    return this.#maxDelay + periodOf(check, stamp) + receiptOf(adjustment)
  }
}

function amountOf(adjustment: Adjustment): number {
  if (adjustment.kind === 'block') return adjustment.durationMs
  return 'amount' in adjustment ? adjustment.amount : 1
}

/** Redis picks one of the two ends by its own clock. It runs the batch before the deadline or not at all. */
function periodOf({ calendar }: Check, { now, deadline }: Stamp): string {
  if (!calendar) return NO_PERIOD
  const endsAt = calendar.endAfter(now)
  return packed(endsAt) + (endsAt > deadline ? ZERO : packed(calendar.endAfter(endsAt)))
}

function receiptOf(adjustment: Adjustment | undefined): string {
  if (!adjustment || !('charge' in adjustment)) return NO_RECEIPT
  const { at, chargeId, generation } = adjustment.charge.receipt!
  return packed(at) + packed(chargeId) + String.fromCharCode(generation)
}
