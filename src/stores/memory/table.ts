import { detached } from '../../base/detached.js'
import { isPlainPart } from '../../core/client-key.js'
import { KeyMap } from './key-map.js'

/** What a table needs of a state or a lock. */
export interface Entry {
  readonly expiresAt: number
  /** For a lock: from then on it only remembers strikes, so its client has room. */
  readonly endsAt?: number
  pressure: number
}

/** The values of `pressure`, in the order of eviction: the client has room, has none left, or has been denied. */
export const HAS_ROOM = 0
export const SPENT = 1
export const DENIED = 2

/**
 * The states of one counter, at most `maxKeys` of them. It is not an LRU cache, because a flood of new keys
 * would push out of one just the clients who are waiting out a limit.
 */
export class Table<S extends Entry> {
  readonly #states = new KeyMap<S>()
  readonly #sizes = [0, 0, 0]
  readonly #nextToEvict = this.#states.cycle()
  readonly #nextToSweep = this.#states.cycle()
  /** Every key so far has been one value as its caller gave it: not escaped, joined or digested. */
  #isPlain = true

  constructor(private readonly maxKeys: number) {}

  get size(): number {
    return this.#states.size
  }

  get(key: string, now: number): S | undefined {
    const state = this.#states.get(key)
    return state && state.expiresAt > now ? state : undefined
  }

  /** The entry, expired or not, of a value that needs no escaping. Among plain keys, to find it shows that. */
  find(value: string): S | undefined {
    return this.#isPlain || isPlainPart(value) ? this.#states.get(value) : undefined
  }

  *entries(now: number): Iterable<[string, S]> {
    for (const entry of this.#states.entries()) if (entry[1].expiresAt > now) yield entry
  }

  /** A known key keeps its place. */
  set(key: string, state: S): void {
    const replaced = this.#states.replace(key, state)
    if (replaced) {
      this.#sizes[replaced.pressure]!--
    } else {
      if (this.#states.size >= this.maxKeys) this.#evict()
      this.#isPlain &&= isPlainPart(key)
      this.#states.add(detached(key), state)
    }
    this.#sizes[state.pressure]!++
  }

  delete(key: string): void {
    const state = this.#states.delete(key)
    if (state) this.#sizes[state.pressure]!--
  }

  press(state: S, pressure: number): void {
    if (pressure === state.pressure) return
    this.#sizes[state.pressure]!--
    this.#sizes[pressure]!++
    state.pressure = pressure
  }

  /** Looks at up to `budget` entries. Drops those that have expired, and lets ended lockouts be evicted first. */
  sweep(now: number, budget: number): void {
    for (let left = Math.min(budget, this.size); left > 0; left--) {
      const [key, state] = this.#nextToSweep()
      if (state.expiresAt <= now) this.delete(key)
      else if (state.endsAt !== undefined && state.endsAt <= now) this.press(state, HAS_ROOM)
    }
  }

  /** Drops an old state of the lowest pressure that fills over a tenth of the table, so new clients keep some room. */
  #evict(): void {
    const pressure = this.#sizes.findIndex((size) => size > this.maxKeys / 10)
    for (;;) {
      const [key, state] = this.#nextToEvict()
      if (state.pressure === pressure) {
        this.delete(key)
        return
      }
    }
  }
}
