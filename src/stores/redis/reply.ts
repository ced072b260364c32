import type { Check } from '../../core/check.js'
import { CHARGED, type Outcome, outcomeOf, receiptOf } from '../../core/outcome.js'
import { OUTCOME_SIZE, REPLY_HEADER_SIZE } from './layouts.js'

/** What lua/decide.lua answered to a batch: see layouts.ts. */
export class Reply {
  /** Redis's time. */
  readonly now: number
  readonly #bytes: Buffer

  /** Throws if the reply is to some other command, as after a connection has lost bytes. */
  constructor(reply: unknown, serial: number) {
    if (!Buffer.isBuffer(reply) || reply.length < REPLY_HEADER_SIZE || reply.readDoubleLE(0) !== serial) {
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

  /** For the check at `index` of the batch. */
  outcome(index: number, check: Check): Outcome {
    const bytes = this.#bytes
    const at = REPLY_HEADER_SIZE + index * OUTCOME_SIZE
    const verdict = bytes.readUInt8(at)
    return outcomeOf(
      check,
      verdict,
      bytes.readDoubleLE(at + 3),
      bytes.readDoubleLE(at + 11),
      bytes.readDoubleLE(at + 19),
      bytes.readDoubleLE(at + 27),
      verdict === CHARGED
        ? receiptOf(this.now, bytes.readDoubleLE(at + 35), bytes.readUInt8(at + 1))
        : undefined,
    )
  }

  /** Whether the rule of the check at `index` may have locks. Only a batch with locks is told. */
  hasLocks(index: number): boolean {
    return this.#bytes.readUInt8(REPLY_HEADER_SIZE + index * OUTCOME_SIZE + 2) === 1
  }
}
