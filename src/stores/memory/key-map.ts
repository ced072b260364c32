import { keyHash, randomFactors } from './key-hash.js'

const LEAST_CAPACITY = 8
const LEAST_SPAN = 4

/** Goes round a map's entries, oldest first. */
interface Cursor {
  place: number
  /** It starts again after as many entries as there were, or new keys could keep it from the old ones. */
  left: number
}

/**
 * Values by client key, in the order of their arrival. A `Map` has V8 intern each string that it is asked for, which
 * is a third of a decision in process when the string is new, as one from a request is.
 *
 * Entries stand at numbered places, and those whose hashes start alike are linked in a chain. A deleted entry
 * leaves a gap until the map is next rebuilt.
 */
export class KeyMap<V extends object> {
  size = 0
  readonly #factors = randomFactors()
  /** Two items for each place: its key and its value. Places are the even numbers from 2, so 0 means none. */
  #entries: (string | V | undefined)[] = []
  /** Likewise: its key's hash, and the next place in its chain. */
  #links = new Int32Array(0)
  /** The first place of each chain. */
  #chains = new Int32Array(0)
  /** How many of a hash's low bits have no say in its chain. */
  #shift = 0
  /**
   * How many characters at the end of a key are hashed. No two keys have all of those in common.
   * Hashing the whole of a UUID would take a fifth of a decision's time.
   */
  #span = LEAST_SPAN
  /** The first place that has never been taken. */
  #end = 0
  readonly #cursors: Cursor[] = []

  constructor() {
    this.#rebuild()
  }

  get(key: string): V | undefined {
    return this.#entries[this.#placeOf(key) + 1] as V | undefined
  }

  /** Gives a known key another value, and returns the one that it had. Does nothing for any other key. */
  replace(key: string, value: V): V | undefined {
    const place = this.#placeOf(key)
    const replaced = this.#entries[place + 1] as V | undefined
    if (replaced) this.#entries[place + 1] = value
    return replaced
  }

  /** `key` must be new. */
  add(key: string, value: V): void {
    if (this.#end === this.#links.length) this.#rebuild()
    const hash = this.#hashOf(key)
    const lookalike = this.#lookalikeOf(key, hash)
    this.#append(key, value, hash)
    this.size++
    if (lookalike !== undefined) this.#tellApart(key, lookalike)
  }

  /** Returns the value that the key had. */
  delete(key: string): V | undefined {
    const place = this.#placeOf(key)
    if (place === 0) return
    const deleted = this.#entries[place + 1] as V
    this.#unlink(place)
    this.#entries.fill(undefined, place, place + 2)
    if (--this.size < this.#chains.length / 8 && this.#chains.length > LEAST_CAPACITY) this.#rebuild()
    return deleted
  }

  /** The map must not change meanwhile. */
  *entries(): Iterable<[string, V]> {
    for (let place = 2; place < this.#end; place += 2)
      if (this.#entries[place + 1]) yield this.#entryAt(place)
  }

  /** Returns a function that gives one entry after another, round and round. The map may change, but not be empty. */
  cycle(): () => [string, V] {
    const cursor: Cursor = { place: 0, left: 0 }
    this.#cursors.push(cursor)
    return () => {
      do {
        cursor.place += 2
        if (cursor.left === 0 || cursor.place >= this.#end)
          Object.assign(cursor, { place: 2, left: this.size })
      } while (!this.#entries[cursor.place + 1])
      cursor.left--
      return this.#entryAt(cursor.place)
    }
  }

  #entryAt(place: number): [string, V] {
    return [this.#entries[place] as string, this.#entries[place + 1] as V]
  }

  #hashOf(key: string): number {
    return keyHash(key, this.#factors, this.#span)
  }

  #endAlike(key: string, other: string): boolean {
    return key.slice(-this.#span) === other.slice(-this.#span)
  }

  /** The known key that ends as this new one does. */
  #lookalikeOf(key: string, hash: number): string | undefined {
    const links = this.#links
    for (let place = this.#chains[hash >>> this.#shift]!; place !== 0; place = links[place + 1]!) {
      if (links[place] === hash && this.#endAlike(key, this.#entries[place] as string))
        return this.#entries[place] as string
    }
    return undefined
  }

  /** The span at least doubles, so no choice of keys can have them all hashed again more than a few times. */
  #tellApart(key: string, other: string): void {
    while (key !== other && this.#endAlike(key, other)) this.#span *= 2
    for (let place = 2; place < this.#end; place += 2)
      if (this.#entries[place + 1]) this.#links[place] = this.#hashOf(this.#entries[place] as string)
    this.#rebuild()
  }

  #placeOf(key: string): number {
    const hash = this.#hashOf(key)
    const links = this.#links
    let place = this.#chains[hash >>> this.#shift]!
    while (place !== 0 && (links[place] !== hash || this.#entries[place] !== key)) place = links[place + 1]!
    return place
  }

  #append(key: string, value: V, hash: number): void {
    const place = this.#end
    const chain = hash >>> this.#shift
    this.#entries[place] = key
    this.#entries[place + 1] = value
    this.#links[place] = hash
    this.#links[place + 1] = this.#chains[chain]!
    this.#chains[chain] = place
    this.#end += 2
  }

  #unlink(place: number): void {
    const links = this.#links
    const chain = links[place]! >>> this.#shift
    let before = this.#chains[chain]!
    if (before === place) {
      this.#chains[chain] = links[place + 1]!
      return
    }
    while (links[before + 1] !== place) before = links[before + 1]!
    links[before + 1] = links[place + 1]!
  }

  /** Closes the gaps, and leaves room for at least half as many entries again. */
  #rebuild(): void {
    const entries = this.#entries
    const links = this.#links
    const end = this.#end
    const bits = Math.ceil(Math.log2(Math.max(LEAST_CAPACITY, 1.5 * this.size)))
    this.#shift = 32 - bits
    this.#chains = new Int32Array(2 ** bits)
    this.#links = new Int32Array(2 * 2 ** bits)
    // At the most `maxKeys`, this is the longest array that V8 keeps in one piece.
    this.#entries = new Array(this.#links.length)
    this.#end = 2
    for (let place = 2; place < end; place += 2) {
      if (entries[place + 1]) this.#append(entries[place] as string, entries[place + 1] as V, links[place]!)
      // The old link is free to tell a cursor where to go.
      links[place + 1] = this.#end - 2
    }
    for (const cursor of this.#cursors) cursor.place = links[cursor.place + 1]!
  }
}
