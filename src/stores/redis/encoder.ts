import type { Adjustment } from '../../core/adjustment.js'
import { type Check, type Counter, storedKeyOf } from '../../core/check.js'
import { shownKey } from '../../core/client-key.js'
import type { Command, Stamp } from './batch.js'
import { CheckList } from './check-list.js'
import { clockKey, hasTag, lockIndexKey, lockStart, receiptKey, setStart, stateStart } from './keys.js'
import { BLOCK, DEBT, MAX_CHECKS, packed, packedCount, REFUND, RENEW, RESET } from './layouts.js'
import type { LockPlaces } from './lock-places.js'
import type { Request } from './request.js'
import { Feature, MAX_UNROLLED_CHECKS, scriptFor, unrolledFor, WIDE_AND_LONG } from './script.js'
import { SeenKeys } from './seen-keys.js'
import { isNarrow, Terms } from './terms.js'

const KINDS: Readonly<Record<Adjustment['kind'], number>> = {
  refund: REFUND,
  debt: DEBT,
  renew: RENEW,
  block: BLOCK,
  reset: RESET,
}

/** The lock index and the receipt come before the states. */
const FIXED_KEYS = 2

/** Of this many lone requests in a row, one reads Redis's clock. */
const CLOCK_TURNS = 16

/** A counter as one batcher sends it, worked out once. */
interface Prepared {
  readonly stateStart: string
  readonly lockStart: string
  readonly setStart: string | undefined
  readonly terms: Terms
}

const numberOf = (start: string, key: string, list: string[], seen: SeenKeys | undefined) =>
  seen ? seen.numberOf(start, key, list) : list.push(start + key)

const operationOf = ({ mode, adjustment }: Request) => (adjustment ? KINDS[adjustment.kind] : mode)

/** With any of these, several checks have more to tell or to undo than lua/decide/request.lua knows of. */
const NEEDS_LOOP = Feature.LOCKS | Feature.SETS | Feature.ADJUSTS | Feature.CAREFUL

/** Whether a request that has its batch to itself can do without the loop. */
function goesAlone(checks: readonly Check[], features: number): boolean {
  if (checks.length === 1) return true
  if (checks.length > MAX_UNROLLED_CHECKS || features & NEEDS_LOOP) return false
  return checks.every(
    ({ counter }, i) => checks.findIndex((other) => other.counter.identity === counter.identity) === i,
  )
}

/** Whether a script for like requests can take a batch. For several checks it unpacks the terms once, and only narrow ones. */
function mayBeAlike(termsCount: number, features: number): boolean {
  if (termsCount === 0 || termsCount > MAX_UNROLLED_CHECKS || features & NEEDS_LOOP) return false
  return termsCount === 1 || !(features & Feature.WIDE_TERMS)
}

/** Turns the batches of one batcher into a script, keys and arguments: see layouts.ts. */
export class Encoder {
  readonly #counters = new WeakMap<Counter, Prepared>()
  /** By their shape. */
  readonly #terms = new Map<string, Terms>()
  readonly #lockIndexKey: string
  readonly #receiptKeys: string[] = []
  readonly #isTagged: boolean
  #encodings = 0

  /** `start` is what its keys start with, and `sender` tells its receipts from those of others. */
  constructor(
    private readonly start: string,
    private readonly sender: string,
    private readonly lockPlaces: LockPlaces,
  ) {
    this.#lockIndexKey = lockIndexKey(start)
    this.#isTagged = hasTag(start)
  }

  lockPlaceOf(counter: Counter): number {
    return this.#prepared(counter).terms.lockPlace
  }

  /** `careful` is for a batch that has met a damaged value. */
  encode(
    requests: readonly Request[],
    stamp: Stamp,
    careful: boolean,
  ): Command & { readonly withLocks: boolean } {
    let features = this.#featuresOf(requests, stamp) | (careful ? Feature.CAREFUL : 0)
    const isLone = requests.length === 1 && goesAlone(requests[0]!.checks, features)
    features |= isLone ? unrolledFor(requests[0]!.checks.length) : Feature.BATCH
    const isWide = (features & Feature.WIDE_TERMS) !== 0
    const withLocks = (features & Feature.LOCKS) !== 0
    const withLongTerms = (features & Feature.LONG_TERMS) !== 0
    this.#receiptKeys[stamp.slot] ??= receiptKey(this.start, this.sender, stamp.slot)
    const keys = [this.#lockIndexKey, this.#receiptKeys[stamp.slot]!]
    const locks: string[] = []
    const sets: string[] = []
    const args: Command['args'] = ['']
    const seen = isLone ? undefined : new SeenKeys()
    const list = isLone ? undefined : new CheckList()
    const encoding = ++this.#encodings
    let packedTerms = ''
    let checkCount = 0
    let termsCount = 0

    for (const request of requests) {
      const { checks, adjustment } = request
      for (let i = 0; i < checks.length; i++) {
        const check = checks[i]!
        const key = storedKeyOf(check)
        const { terms, stateStart, lockStart, setStart } = this.#prepared(check.counter)
        const short = terms.short(check, adjustment, stamp, isWide)
        // The lock of a digest keeps a key that people can recognise.
        const shown = withLocks && key !== check.key ? shownKey(check.counter, check.key) : ''
        const isOwn = isLone || adjustment !== undefined || check.calendar !== undefined || shown !== ''
        if (isOwn || terms.encoding !== encoding || terms.sent !== short) {
          packedTerms += withLongTerms ? short + terms.long(check, adjustment, stamp) : short
          if (withLocks) args.push(terms.steps + shown)
          terms.encoding = encoding
          terms.sent = isOwn ? '' : short
          terms.number = termsCount++
        }
        const state = numberOf(stateStart, key, keys, seen) - FIXED_KEYS - 1
        const lock = withLocks ? numberOf(lockStart, key, locks, seen) - 1 : 0
        const set = setStart ? sets.push(setStart + key) : 0
        if (++checkCount > MAX_CHECKS) throw new RangeError(`a batch cannot have over ${MAX_CHECKS} checks`)
        list?.add(i === checks.length - 1, operationOf(request), terms.number, state, lock, set)
      }
    }

    const stateCount = keys.length - FIXED_KEYS
    if (stateCount < checkCount) features |= Feature.REPEATS
    let middle: string
    if (list) {
      const areAlike = mayBeAlike(termsCount, features) && list.areAlike(termsCount)
      if (areAlike) features |= Feature.ALIKE | (termsCount > 1 ? unrolledFor(termsCount) : 0)
      middle =
        packedCount(checkCount) +
        packedCount(stateCount) +
        packedCount(locks.length) +
        (areAlike ? list.packedBriefly(stateCount < checkCount) : list.packed())
    } else {
      middle = packed(this.#expectedTime(stamp)) + String.fromCharCode(operationOf(requests[0]!))
    }
    args[0] = packed(stamp.serial) + packed(stamp.deadline) + middle + packedTerms
    if (withLocks || sets.length > 0) keys.push(...locks, ...sets)
    if (stamp.clockFromTtl) {
      features |= Feature.CLOCK_FROM_TTL
      keys.push(clockKey(this.start))
    }
    return { script: scriptFor(features), keys, args, withLocks }
  }

  /**
   * What the time on a lone request's receipt must agree with, or 0 to have Redis's clock read. A receipt that moves to
   * another server keeps the time of the first, and so does our estimate. A Cluster moves keys as a matter of course,
   * so there the clock is always read. Elsewhere it is read in turns, in case a proxy has moved them unseen.
   */
  #expectedTime({ now, serial }: Stamp): number {
    return this.#isTagged || serial % CLOCK_TURNS === 0 ? 0 : now
  }

  #featuresOf(requests: readonly Request[], stamp: Stamp): number {
    let features = 0
    for (const { checks, adjustment } of requests) {
      if (checks.length > 1) features |= Feature.SEVERAL
      if (adjustment) features |= Feature.ADJUSTS | WIDE_AND_LONG
      for (let i = 0; i < checks.length; i++) {
        const { counter, calendar } = checks[i]!
        // Redis runs the batch before the deadline or not at all, and picks the period by its own clock.
        if (calendar && calendar.endAfter(stamp.now) <= stamp.deadline) features |= WIDE_AND_LONG
        if (!isNarrow(checks[i]!)) features |= Feature.WIDE_TERMS
        const { terms } = this.#prepared(counter)
        if (adjustment?.kind === 'block' || counter.blockForMs.length > 0)
          this.lockPlaces.expectLocks(terms.lockPlace)
        if (adjustment?.kind === 'reset' || this.lockPlaces.mayHaveLocks(terms.lockPlace))
          features |= Feature.LOCKS
        features |= terms.features
      }
    }
    return features
  }

  #prepared(counter: Counter): Prepared {
    let prepared = this.#counters.get(counter)
    if (!prepared) {
      const terms = new Terms(counter)
      if (!this.#terms.has(terms.shape)) this.#terms.set(terms.shape, terms)
      prepared = {
        stateStart: stateStart(this.start, counter),
        lockStart: lockStart(this.start, counter),
        setStart: counter.traits.hasSet ? setStart(this.start, counter) : undefined,
        terms: this.#terms.get(terms.shape)!,
      }
      this.#counters.set(counter, prepared)
    }
    return prepared
  }
}
