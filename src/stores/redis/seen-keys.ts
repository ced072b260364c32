import { hashOf } from './keys.js'

/** Twice the 256 states and locks that a batch can have, so a search soon meets a free place. */
const PLACES = 512

/** By the hash of a client key: the number of an entry, or 0. Batches are encoded one at a time, and share it. */
const places = new Uint16Array(PLACES)

/**
 * Finds the keys that come up again in a batch, as a tenant's does. It is no `Map`, which would have V8 intern every
 * name: that was a third of a decision's CPU in Node.
 */
export class SeenKeys {
  readonly #starts: string[] = []
  readonly #clientKeys: string[] = []
  readonly #numbers: number[] = []

  constructor() {
    places.fill(0)
  }

  /** Adds a key to `list` unless it has been seen, and returns its number there, from 1. */
  numberOf(start: string, clientKey: string, list: string[]): number {
    let place = hashOf(clientKey) % PLACES
    for (; places[place]! > 0; place = (place + 1) % PLACES) {
      const entry = places[place]! - 1
      if (this.#starts[entry] === start && this.#clientKeys[entry] === clientKey) return this.#numbers[entry]!
    }
    const number = list.push(start + clientKey)
    this.#starts.push(start)
    this.#clientKeys.push(clientKey)
    places[place] = this.#numbers.push(number)
    return number
  }
}
