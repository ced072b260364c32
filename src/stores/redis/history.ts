import type { Counter } from '../../core/check.js'
import { type Counts, type History, KEPT_PER_MINUTE, MINUTES } from '../../core/history.js'
import { explain } from './causes.js'
import type { Connection } from './connection.js'
import { catalogKey, counterId, tallyKey } from './keys.js'
import { TOP_READ, TOP_WRITE } from './lua.generated.js'

/** Shared by every server with the same prefix. It also describes each rule, so that the command can act on it. */
export class RedisHistory implements History {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
  ) {}

  add(
    counter: Counter,
    description: string,
    minute: number,
    counts: Counts,
    background: boolean,
  ): Promise<unknown> {
    const keys = [tallyKey(this.prefix, counter.rule, minute), catalogKey(this.prefix)]
    const settings = [MINUTES * 60_000, KEPT_PER_MINUTE, counterId(counter), description]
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
    const flat = await this.connection.call(TOP_READ, [key], []).catch((cause: unknown) => {
      throw new Error(`headgate: cannot read the rejections from Redis: ${explain(cause)}`, { cause })
    })
    return flat.flatMap((item, i): [string, string][] => (i % 2 === 0 ? [[item, flat[i + 1]!]] : []))
  }
}
