import type { Check } from '../../core/check.js'
import { CHARGED, type Outcome, outcomeOf, receiptOf } from '../../core/outcome.js'
import { OUTCOME_SIZE, REPLY_HEADER_SIZE } from './layouts.js'

/** What lua/decide.lua answered to a batch: see layouts.ts. */
export class Reply {
  /** Redis's time. */
  readonly now: number
  readonly #view: DataView

  /** Throws if the reply is to some other command, as after a connection has lost bytes. */
  constructor(reply: unknown, serial: number) {
    if (!Buffer.isBuffer(reply) || reply.length < REPLY_HEADER_SIZE || reply.readDoubleLE(0) !== serial) {
      throw new Error('a reply did not belong to its command')
    }
    this.#view = new DataView(reply.buffer, reply.byteOffset, reply.length)
    this.now = this.#view.getFloat64(8, true)
  }

  /** The batch came after its deadline, and changed nothing. */
  get isLate(): boolean {
    return this.#view.byteLength === REPLY_HEADER_SIZE
  }

  /** The batch came without locks that it needs, and changed nothing. */
  get needsLocks(): boolean {
    return this.#view.byteLength === REPLY_HEADER_SIZE + 1
  }

  /** For the check at `index` of the batch. */
  outcome(index: number, check: Check): Outcome {
    const view = this.#view
    const at = REPLY_HEADER_SIZE + index * OUTCOME_SIZE
    const verdict = view.getUint8(at)
    return outcomeOf(
      check,
      verdict,
      view.getFloat64(at + 3, true),
      view.getFloat64(at + 11, true),
      view.getFloat64(at + 19, true),
      view.getFloat64(at + 27, true),
      verdict === CHARGED
        ? receiptOf(this.now, view.getFloat64(at + 35, true), view.getUint8(at + 1))
        : undefined,
    )
  }

  /** Whether the rule of the check at `index` may have locks. Only a batch with locks is told. */
  hasLocks(index: number): boolean {
    return this.#view.getUint8(REPLY_HEADER_SIZE + index * OUTCOME_SIZE + 2) === 1
  }
}
