import { CHECK_SIZE, MAX_CHECKS } from './layouts.js'

// Where each byte of a check is.
const ENDS_REQUEST = 0
const OPERATION = 1
const TERMS = 2
const STATE = 3
const LOCK = 4
const SET = 5

/** Batches are encoded one at a time, and share it. The first makes it, since a browser has no `Buffer`. */
let bytes: Buffer

/** Packs the checks of one batch: see layouts.ts. */
export class CheckList {
  #size = 0

  constructor() {
    bytes ??= Buffer.alloc(MAX_CHECKS * CHECK_SIZE)
  }

  add(
    endsRequest: boolean,
    operation: number,
    terms: number,
    state: number,
    lock: number,
    set: number,
  ): void {
    const at = this.#size
    bytes[at + ENDS_REQUEST] = endsRequest ? 1 : 0
    bytes[at + OPERATION] = operation
    bytes[at + TERMS] = terms
    bytes[at + STATE] = state
    bytes[at + LOCK] = lock
    bytes[at + SET] = set
    this.#size += CHECK_SIZE
  }

  /** Whether the requests share one operation, and each has the first `count` terms in turn, on keys that differ. */
  areAlike(count: number): boolean {
    for (let start = 0; start < this.#size; start += count * CHECK_SIZE) {
      for (let i = 0, at = start; i < count; i++, at += CHECK_SIZE) {
        const isLike = bytes[at + TERMS] === i && bytes[at + OPERATION] === bytes[OPERATION]
        if (!isLike || bytes[at + ENDS_REQUEST] !== (i === count - 1 ? 1 : 0)) return false
        for (let earlier = start; earlier < at; earlier += CHECK_SIZE) {
          if (bytes[earlier + STATE] === bytes[at + STATE]) return false
        }
      }
    }
    return true
  }

  packed(): string {
    return bytes.toString('latin1', 0, this.#size)
  }

  /** For checks that are alike. Without repeated keys, each has the next state. */
  packedBriefly(hasRepeats: boolean): string {
    const operation = String.fromCharCode(bytes[OPERATION]!)
    if (!hasRepeats) return operation
    const count = this.#size / CHECK_SIZE
    for (let i = 0; i < count; i++) bytes[i] = bytes[i * CHECK_SIZE + STATE]!
    return operation + bytes.toString('latin1', 0, count)
  }
}
