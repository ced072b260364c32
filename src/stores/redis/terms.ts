import type { Adjustment } from '../../core/adjustment.js'
import type { Check, Counter } from '../../core/check.js'
import type { Stamp } from './batch.js'
import { lockPlaceOf } from './keys.js'
import {
  DRY_RUN,
  LOCKS_WHEN_FULL,
  MAX_NARROW_COST,
  NARROW_BELOW,
  NEEDS_ROOM,
  packed,
  packedNarrow,
} from './layouts.js'
import { Feature, featuresOf } from './script.js'

const ZERO = packed(0)
const ONE = packed(1)
const NO_RECEIPT = `${ZERO}${ZERO}\0`

/** Whether a check's numbers fit the narrow form. The script then takes it that the cost is to be charged, and can fit. */
export const isNarrow = ({ cost, limit, burst, needsRoom }: Check) =>
  cost > 0 &&
  cost <= Math.min(limit, MAX_NARROW_COST) &&
  !needsRoom &&
  limit < NARROW_BELOW &&
  burst === limit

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
  readonly #window: string
  readonly #narrowWindow: string
  readonly #maxDelay: string
  /** The short part as it was last packed, and what from. Most rules give every check the same. */
  readonly #last = { cost: -1, limit: 0, burst: 0, needsRoom: false, isWide: false, text: '' }

  /** In the batch that is being encoded, the terms that were sent last and their number. */
  sent = ''
  number = 0
  encoding = 0

  constructor({ rule, traits, dryRun, locksWhenFull, windowMs, period, maxDelayMs, blockForMs }: Counter) {
    const flags = (dryRun ? DRY_RUN : 0) + (locksWhenFull ? LOCKS_WHEN_FULL : 0)
    const startWith = (more: number) => String.fromCharCode(this.lockPlace, traits.code, flags + more)
    this.lockPlace = lockPlaceOf(rule)
    this.features = featuresOf(traits) | (period || windowMs >= NARROW_BELOW ? Feature.WIDE_TERMS : 0)
    this.steps = String.fromCharCode(blockForMs.length) + blockForMs.map(packed).join('')
    this.#start = startWith(0)
    this.#startIfNeedsRoom = startWith(NEEDS_ROOM)
    this.#window = period ? '' : packed(windowMs)
    this.#narrowWindow = packedNarrow(windowMs)
    this.#maxDelay = packed(maxDelayMs)
    this.shape = this.#start + this.#window + this.#maxDelay + this.steps
  }

  /** The part that every script reads. Without a calendar, it is the very same string while its numbers are the same. */
  short(check: Check, adjustment: Adjustment | undefined, stamp: Stamp, isWide: boolean): string {
    const { limit, burst, calendar } = check
    const cost = adjustment ? amountOf(adjustment) : check.cost
    const needsRoom = !adjustment && check.needsRoom === true
    const last = this.#last
    const isSame =
      cost === last.cost && limit === last.limit && burst === last.burst && needsRoom === last.needsRoom
    if (isSame && isWide === last.isWide && !calendar) return last.text

    last.cost = cost
    last.limit = limit
    last.burst = burst
    last.needsRoom = needsRoom
    last.isWide = isWide
    last.text = needsRoom ? this.#startIfNeedsRoom : this.#start
    if (isWide) {
      const packedLimit = packed(limit)
      last.text +=
        (calendar ? packed(calendar.endAfter(stamp.now)) : this.#window) +
        packedLimit +
        (cost === 1 ? ONE : packed(cost)) +
        (burst === limit ? packedLimit : packed(burst))
    } else {
      last.text += this.#narrowWindow + packedNarrow(limit) + String.fromCharCode(cost)
    }
    return last.text
  }

  /** The part that follows it under LONG_TERMS. */
  long({ calendar }: Check, adjustment: Adjustment | undefined, stamp: Stamp): string {
    const nextEnd = calendar ? packed(calendar.endAfter(calendar.endAfter(stamp.now))) : ZERO
    return this.#maxDelay + nextEnd + receiptOf(adjustment)
  }
}

function amountOf(adjustment: Adjustment): number {
  if (adjustment.kind === 'block') return adjustment.durationMs
  return 'amount' in adjustment ? adjustment.amount : 1
}

function receiptOf(adjustment: Adjustment | undefined): string {
  if (!adjustment || !('charge' in adjustment)) return NO_RECEIPT
  const { at, chargeId, generation } = adjustment.charge
  return packed(at) + packed(chargeId) + String.fromCharCode(generation)
}
