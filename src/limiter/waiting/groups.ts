/**
 * Values by group, and within a group by key. A group that empties stays until the empty ones outnumber the rest:
 * in V8, deleting and adding one key over and over gets slower the larger the map is.
 */
export class Groups<Key, Value> {
  readonly #groups = new Map<string, Map<Key, Value>>()
  #size = 0

  /** How many groups hold something. */
  get size(): number {
    return this.#size
  }

  get(name: string, key: Key): Value | undefined {
    return this.#groups.get(name)?.get(key)
  }

  valuesOf(name: string): Iterable<Value> {
    return this.#groups.get(name)?.values() ?? []
  }

  set(name: string, key: Key, value: Value): void {
    let group = this.#groups.get(name)
    if (!group) {
      group = new Map()
      this.#groups.set(name, group)
    }
    if (group.size === 0) this.#size++
    group.set(key, value)
  }

  delete(name: string, key: Key): void {
    const group = this.#groups.get(name)
    if (!group?.delete(key) || group.size > 0) return
    this.#size--
    if (this.#groups.size <= 2 * this.#size) return
    for (const [other, { size }] of this.#groups) if (size === 0) this.#groups.delete(other)
  }

  /** Empties it, and returns what it held. */
  clear(): Value[] {
    const values = [...this.#groups.values()].flatMap((group) => [...group.values()])
    this.#groups.clear()
    this.#size = 0
    return values
  }
}
