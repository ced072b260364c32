import { Tally } from '../../base/tally.js'
import type { Counter } from '../../core/check.js'
import { type Counts, type History, KEPT_PER_MINUTE, MINUTES } from '../../core/history.js'

export class MemoryHistory implements History {
  readonly #minutes = new Map<number, Map<string, Tally>>()

  add({ rule }: Counter, _description: string, minute: number, counts: Counts): undefined {
    for (const old of this.#minutes.keys()) if (Math.abs(minute - old) >= MINUTES) this.#minutes.delete(old)
    const tallies = this.#minutes.get(minute) ?? new Map<string, Tally>()
    const tally = tallies.get(rule) ?? new Tally()
    for (const [key, count] of counts) tally.add(key, count)
    this.#minutes.set(minute, tallies.set(rule, tally))
  }

  async rules(): Promise<string[]> {
    return [...this.#minutes.values()].flatMap((tallies) => [...tallies.keys()])
  }

  async read(rule: string, minute: number): Promise<Counts> {
    return this.#minutes.get(minute)?.get(rule)?.most(KEPT_PER_MINUTE) ?? []
  }
}
