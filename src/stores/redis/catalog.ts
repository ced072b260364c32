import { type Catalog, type CatalogEntry, type KeptEntry, RENEW_MS } from '../../core/catalog.js'
import { cannotRead } from './causes.js'
import type { Connection } from './connection.js'
import { catalogKeys, catalogMarkKey, clockKey, monitoringStart } from './keys.js'
import { CATALOG_ADD, CATALOG_READ } from './lua.generated.js'

/** Rules go a few at a time, one call after another, so that no check waits long behind them. */
const RULES_PER_CALL = 20

export class RedisCatalog implements Catalog {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
  ) {}

  add(entries: readonly CatalogEntry[], unlessFresh: boolean): Promise<string[]> {
    return this.#write('HSET', entries, unlessFresh)
  }

  extend(entries: readonly CatalogEntry[]): Promise<unknown> {
    return this.#write('HSETNX', entries, false)
  }

  async #write(command: string, entries: readonly CatalogEntry[], unlessFresh: boolean): Promise<string[]> {
    const { prefix } = this
    const mark = catalogMarkKey(prefix, JSON.stringify(entries))
    const keys = [...catalogKeys(prefix), mark, clockKey(monitoringStart(prefix))]
    const added: string[] = []
    for (let from = 0; from < entries.length; from += RULES_PER_CALL) {
      const some = entries.slice(from, from + RULES_PER_CALL)
      const endsLongList = from > 0 && from + some.length === entries.length
      const args = [
        endsLongList ? RENEW_MS : 0,
        command,
        ...some.flatMap((entry) => [entry.id, entry.lifeMs, entry.description]),
      ]
      const [isFresh, ...ids] = await this.connection.call(CATALOG_ADD, keys, args.map(String), {
        background: true,
      })
      added.push(...ids)
      if (unlessFresh && isFresh === '1') break
    }
    return added
  }

  async read(): Promise<KeptEntry[]> {
    const entries = new Map<string, KeptEntry>()
    let cursor = '0'
    do {
      const reply = await this.connection
        .call(CATALOG_READ, catalogKeys(this.prefix), [cursor])
        .catch(cannotRead('the rules'))
      cursor = reply[0]!
      for (let i = 1; i < reply.length; i += 3) {
        entries.set(reply[i]!, { id: reply[i]!, ageMs: Number(reply[i + 1]), description: reply[i + 2]! })
      }
    } while (cursor !== '0')
    return [...entries.values()]
  }
}
