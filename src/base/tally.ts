import { detached } from './detached.js'

const CAPACITY = 4096

/** Counts by key in bounded memory. When full it forgets the lower half, so a count is never too high. */
export class Tally {
  readonly #counts = new Map<string, number>()
  hasForgotten = false

  add(key: string, count: number): void {
    const known = this.#counts.get(key)
    if (known === undefined && this.#counts.size >= CAPACITY) this.#forgetLowerHalf()
    this.#counts.set(known === undefined ? detached(key) : key, (known ?? 0) + count)
  }

  /** The highest first. */
  most(count: number): [key: string, count: number][] {
    return [...this.#counts].sort((a, b) => b[1] - a[1]).slice(0, count)
  }

  #forgetLowerHalf(): void {
    this.hasForgotten = true
    const median = Float64Array.from(this.#counts.values()).sort()[CAPACITY / 2]!
    for (const [key, count] of this.#counts) if (count <= median) this.#counts.delete(key)
  }
}
