import type { Adjustment } from '../../core/adjustment.js'
import type { Check, Counter } from '../../core/check.js'
import { shownKey, storedKey } from '../../core/client-key.js'
import type { Command, Stamp } from './channel.js'
import { clockKey, lockIndexKey, lockPlaceOf, lockStart, receiptKey, setStart, stateStart } from './keys.js'
import * as layout from './layouts.js'
import type { LockPlaces } from './lock-places.js'
import type { Request } from './request.js'
import { Feature, featuresOf, scriptFor } from './script.js'

const KINDS: Readonly<Record<Adjustment['kind'], number>> = {
  refund: layout.REFUND,
  debt: layout.DEBT,
  renew: layout.RENEW,
  block: layout.BLOCK,
  reset: layout.RESET,
}

/** What never changes in a counter's terms. The counters of many routes often have the same, which is sent once. */
interface Template {
  readonly terms: Uint8Array
  readonly steps: Uint8Array
  readonly features: number
  readonly lockPlace: number
  /** The serial number of the encoding that used it last; and there, the last check and the number of its terms. */
  encoding: number
  last: Check | undefined
  number: number
}

/** A counter as one batcher sends it, worked out once. */
interface Prepared {
  readonly stateStart: string
  readonly lockStart: string
  readonly setStart: string | undefined
  readonly template: Template
}

/** The argument is put together here, and then copied at its true size. */
const scratch = Buffer.alloc(layout.HEADER_SIZE + layout.MAX_CHECKS * (layout.CHECK_SIZE + layout.TERMS_SIZE))
const view = new DataView(scratch.buffer, scratch.byteOffset)

/** Numbers keys from 1. One that comes up again, as a tenant's does, is sent, read and written once. */
function numberOf(
  key: string,
  numbers: Map<string, number> | undefined,
  keys: string[],
  before: number,
): number {
  let number = numbers?.get(key)
  if (number === undefined) {
    number = keys.push(key) - before
    numbers?.set(key, number)
  }
  return number
}

/** Turns the batches of one batcher into a script, keys and an argument: see layouts.ts. */
export class Encoder {
  readonly #counters = new WeakMap<Counter, Prepared>()
  readonly #templates = new Map<string, Template>()
  readonly #lockIndexKey: string
  readonly #receiptKeys: string[] = []
  #encodings = 0

  /** `start` is what its keys start with, and `sender` tells its receipts from those of others. */
  constructor(
    private readonly start: string,
    private readonly sender: string,
    private readonly lockPlaces: LockPlaces,
  ) {
    this.#lockIndexKey = lockIndexKey(start)
  }

  lockPlaceOf(counter: Counter): number {
    return this.#prepared(counter).template.lockPlace
  }

  /** `careful` is for a batch that has met a damaged value. */
  encode(
    requests: readonly Request[],
    stamp: Stamp,
    careful: boolean,
  ): Command & { readonly withLocks: boolean } {
    let count = 0
    let withLocks = false
    for (const { checks, adjustment } of requests) {
      count += checks.length
      for (let i = 0; i < checks.length; i++) {
        const { counter } = checks[i]!
        const place = this.lockPlaceOf(counter)
        if (adjustment?.kind === 'block' || counter.blockForMs.length > 0) this.lockPlaces.expectLocks(place)
        withLocks ||= adjustment?.kind === 'reset' || this.lockPlaces.mayHaveLocks(place)
      }
    }
    if (count > layout.MAX_CHECKS) throw new RangeError(`a batch of ${count} checks is too large to encode`)

    this.#receiptKeys[stamp.slot] ??= receiptKey(this.start, this.sender, stamp.slot)
    const keys = [this.#lockIndexKey, this.#receiptKeys[stamp.slot]!]
    const locks: string[] = []
    const sets: string[] = []
    const details: Uint8Array[] = []
    const numbers = count > 1 ? new Map<string, number>() : undefined
    const encoding = ++this.#encodings
    const firstTerms = layout.HEADER_SIZE + count * layout.CHECK_SIZE
    let features = (count === 1 ? 0 : Feature.BATCH) | (withLocks ? Feature.LOCKS : 0)
    let termsCount = 0
    let offset = layout.HEADER_SIZE

    for (const { checks, mode, adjustment } of requests) {
      if (checks.length > 1) features |= Feature.SEVERAL
      if (adjustment) features |= Feature.ADJUSTS
      for (let i = 0; i < checks.length; i++) {
        const check = checks[i]!
        const key = storedKey(check.counter, check.key)
        const { template, stateStart, lockStart, setStart } = this.#prepared(check.counter)
        const isDigest = withLocks && key !== check.key
        if (adjustment || isDigest || template.encoding !== encoding || !hasSameTerms(check, template.last)) {
          writeTerms(firstTerms + termsCount * layout.TERMS_SIZE, template, check, adjustment, stamp)
          if (withLocks) details.push(detailsOf(template, isDigest ? shownKey(check.counter, check.key) : ''))
          features |= template.features
          template.encoding = encoding
          template.last = adjustment || isDigest ? undefined : check
          template.number = ++termsCount
        }
        scratch[offset++] = i === checks.length - 1 ? 1 : 0
        scratch[offset++] = adjustment ? KINDS[adjustment.kind] : mode
        scratch[offset++] = template.number
        scratch[offset++] = numberOf(stateStart + key, numbers, keys, 2)
        scratch[offset++] = withLocks ? numberOf(lockStart + key, numbers, locks, 0) : 0
        scratch[offset++] = setStart ? sets.push(setStart + key) : 0
      }
    }

    view.setFloat64(0, stamp.serial, true)
    view.setFloat64(8, stamp.deadline, true)
    scratch[16] = count
    scratch[17] = keys.length - 2
    scratch[18] = locks.length
    if (keys.length - 2 < count) features |= Feature.REPEATS
    if (careful) features |= Feature.CAREFUL
    if (withLocks || sets.length > 0) keys.push(...locks, ...sets)
    if (stamp.clockFromTtl) {
      features |= Feature.CLOCK_FROM_TTL
      keys.push(clockKey(this.start))
    }
    return {
      script: scriptFor(features),
      keys,
      argument: argumentOf(firstTerms, termsCount, details),
      withLocks,
    }
  }

  #prepared(counter: Counter): Prepared {
    let prepared = this.#counters.get(counter)
    if (!prepared) {
      const template = templateOf(counter)
      const shape = `${template.terms} ${template.steps}`
      if (!this.#templates.has(shape)) this.#templates.set(shape, template)
      prepared = {
        stateStart: stateStart(this.start, counter),
        lockStart: lockStart(this.start, counter),
        setStart: counter.traits.hasSet ? setStart(this.start, counter) : undefined,
        template: this.#templates.get(shape)!,
      }
      this.#counters.set(counter, prepared)
    }
    return prepared
  }
}

function templateOf(counter: Counter): Template {
  const { traits, dryRun, locksWhenFull, windowMs, maxDelayMs, blockForMs } = counter
  const lockPlace = lockPlaceOf(counter.rule)
  const terms = Buffer.alloc(layout.TERMS_SIZE)
  terms.set([
    lockPlace,
    traits.code,
    (dryRun ? layout.DRY_RUN : 0) + (locksWhenFull ? layout.LOCKS_WHEN_FULL : 0),
  ])
  terms.writeDoubleLE(windowMs, 3)
  terms.writeDoubleLE(maxDelayMs, layout.MAX_DELAY_AT)
  const steps = Buffer.alloc(1 + 8 * blockForMs.length, blockForMs.length)
  for (const [i, ms] of blockForMs.entries()) steps.writeDoubleLE(ms, 1 + 8 * i)
  return {
    terms: new Uint8Array(terms),
    steps: new Uint8Array(steps),
    features: featuresOf(traits),
    lockPlace,
    encoding: 0,
    last: undefined,
    number: 0,
  }
}

function hasSameTerms(a: Check, b: Check | undefined): boolean {
  return (
    a.cost === b?.cost &&
    a.limit === b.limit &&
    a.burst === b.burst &&
    a.calendar === b.calendar &&
    a.needsRoom === b.needsRoom
  )
}

function writeTerms(
  at: number,
  template: Template,
  check: Check,
  adjustment: Adjustment | undefined,
  stamp: Stamp,
): void {
  scratch.set(template.terms, at)
  const cost = check.needsRoom ? layout.NEEDS_ROOM : check.cost
  view.setFloat64(at + 11, adjustment ? amountOf(adjustment) : cost, true)
  view.setFloat64(at + 19, check.limit, true)
  view.setFloat64(at + 27, check.burst, true)
  if (check.calendar) {
    // Redis picks one of the two by its own clock. It runs the batch before the deadline or not at all.
    const endsAt = check.calendar.endAfter(stamp.now)
    view.setFloat64(at + layout.PERIOD_AT, endsAt, true)
    view.setFloat64(
      at + layout.PERIOD_AT + 8,
      endsAt > stamp.deadline ? 0 : check.calendar.endAfter(endsAt),
      true,
    )
  }
  if (adjustment && 'charge' in adjustment) {
    const receipt = adjustment.charge.receipt!
    view.setFloat64(at + layout.RECEIPT_AT, receipt.at, true)
    view.setFloat64(at + layout.RECEIPT_AT + 8, receipt.chargeId, true)
    scratch[at + layout.RECEIPT_AT + 16] = receipt.generation
  }
}

function amountOf(adjustment: Adjustment): number {
  if (adjustment.kind === 'block') return adjustment.durationMs
  return 'amount' in adjustment ? adjustment.amount : 1
}

/** `shown` is kept in the lock, for a key whose name does not tell who is locked out. */
function detailsOf({ steps }: Template, shown: string): Uint8Array {
  const bytes = Buffer.allocUnsafe(steps.length + 2 + Buffer.byteLength(shown))
  bytes.set(steps)
  bytes.writeUInt16LE(bytes.write(shown, steps.length + 2), steps.length)
  return bytes
}

/** Copies what is in `scratch`, with each terms' details after it. */
function argumentOf(firstTerms: number, termsCount: number, details: readonly Uint8Array[]): Buffer {
  const size = firstTerms + termsCount * layout.TERMS_SIZE
  let end = size
  for (let i = 0; i < details.length; i++) {
    // Lua counts from 1.
    view.setUint32(firstTerms + i * layout.TERMS_SIZE + layout.DETAILS_AT, end + 1, true)
    end += details[i]!.length
  }
  const argument = Buffer.allocUnsafe(end)
  let at = scratch.copy(argument, 0, 0, size)
  for (const bytes of details) {
    argument.set(bytes, at)
    at += bytes.length
  }
  return argument
}
