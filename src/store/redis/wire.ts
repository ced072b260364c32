import { algorithms } from '../../algorithms/index.js'
import { type Check, type Counter, REFUND } from '../store.js'
import { counterId, setStart, stateStart } from './keys.js'

// The layouts at the top of lua/decide.lua, in bytes.
const HEADER = 18
const CHECK = 44
const COUNTER = 19
const REPLY_HEADER = 16
const OUTCOME = 33

/** A counter as one lane sends it, worked out once. */
interface Encoded {
  readonly mount: string
  readonly stateStart: string
  readonly setStart: string | undefined
  readonly bytes: Buffer
  /** Its place in the batch that used it last. */
  batch: object | undefined
  index: number
}

/** A request's share of the time that one script may hold Redis, in plain checks. */
export function weightOf(checks: readonly Check[]): number {
  let weight = 0
  for (const { counter, op } of checks)
    weight += !algorithms[counter.algorithm].hasSet ? 1 : op === REFUND ? 6 : 2
  return weight
}

/** Turns the batches of one lane into keys and an argument for lua/decide.lua. */
export class Encoder {
  readonly #counters = new WeakMap<Counter, Encoded>()

  constructor(private readonly lane: string) {}

  encode(
    requests: readonly (readonly Check[])[],
    receipt: string,
    serial: number,
    deadline: number,
  ): { keys: string[]; argument: Buffer } {
    let count = 0
    for (const checks of requests) count += checks.length
    const head = Buffer.allocUnsafe(HEADER + count * CHECK)
    const view = new DataView(head.buffer, head.byteOffset)
    const parts = [head] as Buffer[]
    const keys: string[] = []
    const sets: string[] = []

    let offset = HEADER
    for (const checks of requests) {
      for (const check of checks) {
        const counter = this.#encoded(check.counter)
        if (counter.batch !== parts) {
          counter.batch = parts
          counter.index = parts.push(counter.bytes) - 1
        }
        keys.push(counter.stateStart + check.key)
        head[offset] = check === checks[checks.length - 1] ? 1 : 0
        head[offset + 1] = counter.index
        head[offset + 2] = check.op
        head[offset + 3] = counter.setStart ? sets.push(counter.setStart + check.key) : 0
        view.setFloat64(offset + 4, check.cost, true)
        view.setFloat64(offset + 12, check.limit, true)
        view.setFloat64(offset + 20, check.burst, true)
        view.setFloat64(offset + 28, check.at, true)
        view.setFloat64(offset + 36, check.mark, true)
        offset += CHECK
      }
    }
    view.setFloat64(0, serial, true)
    view.setFloat64(8, deadline, true)
    head[16] = count
    head[17] = parts.length - 1
    keys.push(receipt, ...sets)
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
    const encoded = {
      mount: counter.owner.mount,
      stateStart: stateStart(this.lane, id),
      setStart: hasSet && setStart(this.lane, id),
      bytes,
      batch: undefined,
      index: 0,
    }
    this.#counters.set(counter, encoded)
    return encoded
  }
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
