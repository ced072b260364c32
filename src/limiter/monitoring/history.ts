import type { Check } from '../../core/store.js'
import type { Connection } from '../../stores/redis/connection.js'
import { catalogKey, counterId, tallyKey } from '../../stores/redis/keys.js'
import { TOP_READ, TOP_WRITE } from '../../stores/redis/lua.generated.js'
import { Tally } from './tally.js'

/** `top` covers this minute and the five before it. */
export const MINUTES = 6
export const MAX_TOP = 200
const KEPT_PER_MINUTE = 500

type Counts = readonly (readonly [key: string, count: number])[]

/** The rejections of recent minutes, by rule. */
export interface History {
  /** `sample` is one of the rejected checks. */
  add(sample: Check, minute: number, counts: Counts, background: boolean): Promise<unknown> | undefined
  rules(): Promise<string[]>
  read(rule: string, minute: number): Promise<Counts>
}

export class MemoryHistory implements History {
  readonly #minutes = new Map<number, Map<string, Tally>>()

  add({ counter: { rule } }: Check, minute: number, counts: Counts): undefined {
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

/** Shared by every server with the same prefix. It also describes each rule, so that the command can act on it. */
export class RedisHistory implements History {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
  ) {}

  add({ counter, limit }: Check, minute: number, counts: Counts, background: boolean): Promise<unknown> {
    const keys = [tallyKey(this.prefix, counter.rule, minute), catalogKey(this.prefix)]
    const settings = [MINUTES * 60_000, KEPT_PER_MINUTE, counterId(counter), counter.describe(limit)]
    const args = [...settings, ...counts.flatMap(([key, count]) => [count, key])].map(String)
    return this.connection.call(TOP_WRITE, keys, args, { background })
  }

  /** The descriptions of the rules that rejected someone lately, as JSON. */
  async catalog(): Promise<string[]> {
    return (await this.#pairs(catalogKey(this.prefix))).map(([, description]) => description)
  }

  async rules(): Promise<string[]> {
    return (await this.catalog()).map((description) => JSON.parse(description).origin.name)
  }

  async read(rule: string, minute: number): Promise<Counts> {
    return (await this.#pairs(tallyKey(this.prefix, rule, minute))).map(([key, count]) => [
      key,
      Number(count),
    ])
  }

  async #pairs(key: string): Promise<[string, string][]> {
    const flat = await this.connection.call(TOP_READ, [key], [])
    return flat.flatMap((item, i): [string, string][] => (i % 2 === 0 ? [[item, flat[i + 1]!]] : []))
  }
}
