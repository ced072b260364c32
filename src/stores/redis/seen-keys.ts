import { hashOf } from './keys.js'

/** Twice the 256 states and locks that a batch can have, so a search soon meets a free place. */
const PLACES = 512

/** By the hash of a client key: the number of an entry, or 0. Batches are encoded one at a time, and share it. */
const places = new Uint16Array(PLACES)
/** By entry, and shared as well. */
const numbers = new Uint16Array(PLACES)
const starts: string[] = []

/**
 * Finds the keys that come up again in a batch, as a tenant's does. It is no `Map`, which would have V8 intern every
 * name: that was a third of a decision's CPU in Node.
 */
export class SeenKeys {
  readonly #clientKeys: string[] = []

  constructor() {
    places.fill(0)
  }

  /** Adds a key to `list` unless it has been seen, and returns its number there, from 1. */
  numberOf(start: string, clientKey: string, list: string[]): number {
    let place = hashOf(clientKey) % PLACES
    for (; places[place]! > 0; place = (place + 1) % PLACES) {
      const entry = places[place]! - 1
      if (starts[entry] === start && this.#clientKeys[entry] === clientKey) return numbers[entry]!
    }
    const entry = this.#clientKeys.length
    starts[entry] = start
    numbers[entry] = list.push(start + clientKey)
    places[place] = this.#clientKeys.push(clientKey)
    return numbers[entry]
  }
}
