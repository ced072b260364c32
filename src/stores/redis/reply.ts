import { type Check, capacityOf } from '../../core/check.js'
import { type Outcome, outcomeOf } from '../../core/outcome.js'
import {
  HAS_LOCKS,
  LONG_FORM,
  LONG_OUTCOME_SIZE,
  REPLY_HEADER_SIZE,
  SHORT_FORM,
  SHORT_OUTCOME_SIZE,
  TINY_OUTCOME_SIZE,
  WAITING_FORM,
  WAITING_OUTCOME_SIZE,
  WHOLE_FORM,
  WHOLE_OUTCOME_SIZE,
} from './layouts.js'

/** In the order of the forms. */
const SIZES = [
  TINY_OUTCOME_SIZE,
  SHORT_OUTCOME_SIZE,
  WAITING_OUTCOME_SIZE,
  WHOLE_OUTCOME_SIZE,
  LONG_OUTCOME_SIZE,
]
const sizeOf = (marks: number) => SIZES[Math.floor(marks / SHORT_FORM)]!

/** Every client gives bytes as a Buffer. That global is a getter, which makes `Buffer.isBuffer` slow. */
const isBytes = (reply: unknown): reply is Buffer => ArrayBuffer.isView(reply)

/** What lua/decide.lua answered to a batch: see layouts.ts. */
export class Reply {
  /** Redis's time. */
  readonly now: number
  readonly #bytes: Buffer
  /** Where the next outcome starts. */
  #at = REPLY_HEADER_SIZE

  /** Throws if the reply is to some other command, as after a connection has lost bytes. */
  constructor(reply: unknown, serial: number) {
    if (!isBytes(reply) || reply.length < REPLY_HEADER_SIZE || reply.readDoubleLE(0) !== serial) {
      throw new Error('a reply did not belong to its command')
    }
    this.#bytes = reply
    this.now = this.#bytes.readDoubleLE(8)
  }

  /** The batch came after its deadline, and changed nothing. */
  get isLate(): boolean {
    return this.#bytes.length === REPLY_HEADER_SIZE
  }

  /** The batch came without locks that it needs, and changed nothing. */
  get needsLocks(): boolean {
    return this.#bytes.length === REPLY_HEADER_SIZE + 1
  }

  /** Call it for each check of the batch, in order. */
  nextOutcome(check: Check): Outcome {
    const bytes = this.#bytes
    const at = this.#at
    const marks = bytes[at]!
    const verdict = marks % HAS_LOCKS
    const generation = bytes[at + 1]!
    this.#at += sizeOf(marks)
    const isLong = marks >= LONG_FORM
    const used = isLong ? bytes.readDoubleLE(at + 2) : bytes.readUInt32LE(at + 2)
    const resetMs = isLong ? bytes.readDoubleLE(at + 10) : bytes.readUInt32LE(at + 6)
    let chargeId = this.now
    let remaining = capacityOf(check) - used
    let waitMs = 0
    if (marks >= SHORT_FORM) chargeId = isLong ? bytes.readDoubleLE(at + 18) : bytes.readUIntLE(at + 10, 6)
    if (marks >= WAITING_FORM) waitMs = isLong ? bytes.readDoubleLE(at + 26) : bytes.readUInt32LE(at + 16)
    if (marks >= WHOLE_FORM) remaining = isLong ? bytes.readDoubleLE(at + 34) : bytes.readIntLE(at + 20, 6)
    return outcomeOf(check, verdict, used, remaining, resetMs, waitMs, this.now, chargeId, generation)
  }

  /** For each check of the batch, in order: whether its rule may have locks. */
  *hasLocks(): Generator<boolean, never> {
    for (let at = REPLY_HEADER_SIZE; ; at += sizeOf(this.#bytes.readUInt8(at))) {
      yield (this.#bytes.readUInt8(at) & HAS_LOCKS) !== 0
    }
  }
}
