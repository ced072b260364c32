import { detached } from '../../base/detached.js'
import { isPlainPart } from '../../core/client-key.js'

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

/** Iterates over a map repeatedly. It starts again after `size` entries, or new keys could keep it from the old ones. */
class Cursor<S> {
  #entries: Iterator<[string, S], undefined> | undefined
  #left = 0

  next(map: Map<string, S>): [string, S] {
    const entry = this.#left-- > 0 ? this.#entries?.next().value : undefined
    if (entry) return entry
    this.#entries = map.entries()
    this.#left = map.size - 1
    return this.#entries.next().value!
  }

  /** Drops the iterator. In V8, one that is not advanced keeps alive every hash table that its map has outgrown. */
  release(): void {
    this.#entries = undefined
  }
}

/**
 * The states of one counter, at most `maxKeys` of them. It is not an LRU cache, because a flood of new keys
 * would push out of one just the clients who are waiting out a limit.
 */
export class Table<S extends Entry> {
  readonly #states = new Map<string, S>()
  readonly #sizes = [0, 0, 0]
  readonly #evicting = new Cursor<S>()
  readonly #sweeping = new Cursor<S>()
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
    for (const entry of this.#states) if (entry[1].expiresAt > now) yield entry
  }

  /** A known key keeps its place: in V8, deleting and adding one key over and over slows down with the map's size. */
  set(key: string, state: S): void {
    const replaced = this.#states.get(key)
    if (replaced) {
      this.#sizes[replaced.pressure]!--
    } else {
      if (this.#states.size >= this.maxKeys) this.#evict()
      this.#isPlain &&= isPlainPart(key)
    }
    this.#states.set(replaced ? key : detached(key), state)
    this.#sizes[state.pressure]!++
  }

  delete(key: string): void {
    const state = this.#states.get(key)
    if (!state) return
    this.#states.delete(key)
    this.#sizes[state.pressure]!--
  }

  press(state: S, pressure: number): void {
    if (pressure === state.pressure) return
    this.#sizes[state.pressure]!--
    this.#sizes[pressure]!++
    state.pressure = pressure
  }

  /** Looks at up to `budget` entries. Drops those that have expired, and lets ended lockouts be evicted first. */
  sweep(now: number, budget: number): void {
    this.#evicting.release()
    for (let left = Math.min(budget, this.size); left > 0; left--) {
      const [key, state] = this.#sweeping.next(this.#states)
      if (state.expiresAt <= now) this.delete(key)
      else if (state.endsAt !== undefined && state.endsAt <= now) this.press(state, HAS_ROOM)
    }
  }

  /** Drops an old state of the lowest pressure that fills over a tenth of the table, so new clients keep some room. */
  #evict(): void {
    this.#sweeping.release()
    const pressure = this.#sizes.findIndex((size) => size > this.maxKeys / 10)
    for (;;) {
      const [key, state] = this.#evicting.next(this.#states)
      if (state.pressure === pressure) {
        this.delete(key)
        return
      }
    }
  }
}
