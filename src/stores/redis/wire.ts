import { algorithms } from '../../core/algorithms/index.js'
import { type Check, type Counter, REFUND } from '../../core/store.js'
import { counterId, setStart, stateStart } from './keys.js'

// The layouts at the top of lua/decide.lua, in bytes.
const HEADER = 19
const CHECK = 6
const AMOUNTS = 40
const COUNTER = 19
const REPLY_HEADER = 16
const OUTCOME = 33

/** A counter as one batcher sends it, worked out once. */
interface Encoded {
  readonly mount: string
  readonly stateStart: string
  readonly setStart: string | undefined
  readonly terms: Terms
}

/** What the script needs to know of a counter. Those of many routes are often the same, and are sent once. */
interface Terms {
  readonly bytes: Buffer
  /** Their place in the batch that used them last. */
  batch: object | undefined
  index: number
  /** The last check of that batch under them, and the place of its amounts. */
  last: Check | undefined
  amounts: number
}

/** A request's share of the time that one script may hold Redis, in plain checks. */
export function weightOf(checks: readonly Check[]): number {
  let weight = 0
  for (const { counter, op } of checks)
    weight += !algorithms[counter.algorithm].hasSet ? 1 : op === REFUND ? 16 : 2
  return weight
}

/** Turns the batches of one batcher into keys and an argument for lua/decide.lua. */
export class Encoder {
  readonly #counters = new WeakMap<Counter, Encoded>()
  readonly #terms = new Map<string, Terms>()

  constructor(private readonly batcher: string) {}

  encode(
    requests: readonly (readonly Check[])[],
    receipt: string,
    serial: number,
    deadline: number,
  ): { keys: string[]; argument: Buffer } {
    let count = 0
    for (const checks of requests) count += checks.length
    const head = Buffer.allocUnsafe(HEADER + count * CHECK)
    const parts = [head] as Buffer[]
    const keys: string[] = []
    const sets: string[] = []
    const amounts: Check[] = []
    // A key that comes up again, as a tenant's does, is sent, read and written once.
    const slots = new Map<string, number>()

    let offset = HEADER
    for (const checks of requests) {
      for (const check of checks) {
        const { terms, stateStart, setStart } = this.#encoded(check.counter)
        if (terms.batch !== parts) {
          terms.batch = parts
          terms.index = parts.push(terms.bytes) - 1
          terms.last = undefined
        }
        if (!terms.last || !sameAmounts(check, terms.last)) terms.amounts = amounts.push(check)
        terms.last = check
        const key = stateStart + check.key
        let slot = slots.get(key)
        if (slot === undefined) {
          slot = keys.push(key)
          slots.set(key, slot)
        }
        head[offset++] = check === checks[checks.length - 1] ? 1 : 0
        head[offset++] = check.op
        head[offset++] = slot
        head[offset++] = setStart ? sets.push(setStart + check.key) : 0
        head[offset++] = terms.index
        head[offset++] = terms.amounts
      }
    }
    head.writeDoubleLE(serial, 0)
    head.writeDoubleLE(deadline, 8)
    head[16] = keys.length
    head[17] = count
    head[18] = parts.length - 1
    keys.push(receipt, ...sets)
    parts.push(packAmounts(amounts))
    return { keys, argument: Buffer.concat(parts) }
  }

  #encoded(counter: Counter): Encoded {
    const known = this.#counters.get(counter)
    if (known?.mount === counter.owner.mount) return known

    const { code, hasSet } = algorithms[counter.algorithm]
    const bytes = Buffer.alloc(COUNTER + 8 * counter.blockForMs.length)
    bytes.set([code, (counter.dryRun ? 1 : 0) + (counter.locksWhenFull ? 2 : 0), counter.blockForMs.length])
    for (const [i, ms] of [counter.windowMs, counter.maxDelayMs, ...counter.blockForMs].entries()) {
      bytes.writeDoubleLE(ms, 3 + 8 * i)
    }
    const id = counterId(counter)
    const same = bytes.toString('latin1')
    if (!this.#terms.has(same))
      this.#terms.set(same, { bytes, batch: undefined, index: 0, last: undefined, amounts: 0 })
    const encoded = {
      mount: counter.owner.mount,
      stateStart: stateStart(this.batcher, id),
      setStart: hasSet && setStart(this.batcher, id),
      terms: this.#terms.get(same)!,
    }
    this.#counters.set(counter, encoded)
    return encoded
  }
}

function sameAmounts(a: Check, b: Check): boolean {
  return a.cost === b.cost && a.limit === b.limit && a.burst === b.burst && a.at === b.at && a.mark === b.mark
}

function packAmounts(checks: readonly Check[]): Buffer {
  const bytes = Buffer.allocUnsafe(checks.length * AMOUNTS)
  let offset = 0
  for (const { cost, limit, burst, at, mark } of checks) {
    offset = bytes.writeDoubleLE(cost, offset)
    offset = bytes.writeDoubleLE(limit, offset)
    offset = bytes.writeDoubleLE(burst, offset)
    offset = bytes.writeDoubleLE(at, offset)
    offset = bytes.writeDoubleLE(mark, offset)
  }
  return bytes
}

/**
 * Writes a reply's outcomes into the checks. `late` means that the batch missed its deadline and did nothing.
 * Throws if the reply is to some other command, as after a connection has lost bytes.
 */
export function decode(
  reply: unknown,
  requests: readonly (readonly Check[])[],
  serial: number,
): { now: number; late: boolean } {
  if (!Buffer.isBuffer(reply) || reply.length < REPLY_HEADER || reply.readDoubleLE(0) !== serial) {
    throw new Error('a reply did not belong to its command')
  }
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length)
  const now = view.getFloat64(8, true)
  if (reply.length === REPLY_HEADER) return { now, late: requests.length > 0 }

  let offset = REPLY_HEADER
  for (const checks of requests) {
    for (const check of checks) {
      check.answer(
        reply[offset]!,
        Math.max(0, view.getFloat64(offset + 1, true)),
        view.getFloat64(offset + 9, true),
        view.getFloat64(offset + 17, true),
      )
      check.at = now
      check.mark = view.getFloat64(offset + 25, true)
      offset += OUTCOME
    }
  }
  return { now, late: false }
}
