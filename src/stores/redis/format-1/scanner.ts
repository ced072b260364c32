import { isRefusedInScript } from '../causes.js'
import type { Connection } from '../connection.js'
import { globEscaped, lockIndexKey, monitoringStart } from '../keys.js'
import { FORMAT_1_DROP_TALLIES, FORMAT_1_FIRST_LOOK, FORMAT_1_STATUS, SCAN } from '../lua.generated.js'
import type { RedisStore } from '../redis-store.js'
import { isId, type Leftovers } from './leftovers.js'
import { type FoundKey, isReceipt, isTally, oldCatalogKey, parseOldName, statusKeys } from './names.js'

/** A step holds Redis for about half a millisecond. */
const KEYS_PER_STEP = 500

/** The keys that one step of a scan found, and that are named as format 1 named them. */
export interface Page {
  readonly keys: readonly FoundKey[]
  readonly receipts: readonly string[]
  readonly tallies: readonly string[]
  readonly shard: number
  /** '0' after the last step. */
  readonly cursor: string
}

/** One step on each shard, which is the whole of a small Redis. Of a large one, it tests what was published. */
export interface FirstLook {
  /** What the last whole scan found, by any server. */
  readonly published: Leftovers | undefined
  /** An error if SCAN is refused. */
  readonly pages: readonly Page[] | Error
}

export const isWhole = (pages: readonly Page[]) => pages.every(({ cursor }) => cursor === '0')

export function showsNothingOld({ published, pages }: FirstLook): boolean {
  if (!Array.isArray(pages)) return published?.size === 0
  const isBare = ({ keys, receipts, tallies }: Page) => keys.length + receipts.length + tallies.length === 0
  return pages.every(isBare) && (isWhole(pages) || published?.size === 0)
}

/** Looks for format 1 with SCAN. Its shards are those of the batchers and, on Cluster, one for the tallies. */
export class Scanner {
  /** The ids of all the counters that it has met, in the names of keys or in what was published. */
  readonly ids = new Set<string>()

  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
    private readonly store: RedisStore,
  ) {}

  /** It takes one round trip, whatever Redis has cached, and one more if SCAN is refused. */
  async firstLook(): Promise<FirstLook> {
    const [key, args] = this.#stepOf(0, '0')
    const keys = [...statusKeys(this.store.starts[0]!), key]
    try {
      const [[status, ...reply], ...others] = await Promise.all([
        this.connection.call(FORMAT_1_FIRST_LOOK, keys, args, { background: true, whole: true }),
        ...[...this.#starts().keys()].slice(1).map((shard) => this.#page(shard, '0')),
      ])
      return { published: this.#leftIn(status!), pages: [this.#pageOf(0, reply), ...others] }
    } catch (error) {
      if (!isRefusedInScript(error as Error)) throw error
      return { published: (await this.status('read')).left, pages: error as Error }
    }
  }

  async *pages(): AsyncIterable<Page> {
    for (const shard of this.#starts().keys()) {
      let cursor = '0'
      do {
        const page = await this.#page(shard, cursor)
        cursor = page.cursor
        yield page
      } while (cursor !== '0')
    }
  }

  /** See lua/format-1/status.lua. */
  async status(action: 'read' | 'doubt' | 'claim' | 'publish', server = '', list = '') {
    const keys = statusKeys(this.store.starts[0]!)
    const options = { background: true, whole: true }
    const [status, turn] = await this.connection.call(FORMAT_1_STATUS, keys, [action, server, list], options)
    return { left: this.#leftIn(status!), isOurTurn: turn === 'yes' }
  }

  dropTallies(tallies: readonly string[]): Promise<unknown> {
    const keys = [oldCatalogKey(this.prefix), ...tallies]
    return this.connection.call(FORMAT_1_DROP_TALLIES, keys, [], { background: true })
  }

  /** What the keys of each shard start with. */
  #starts(): string[] {
    const { starts } = this.store
    return starts.length === 1 ? starts : [...starts, monitoringStart(this.prefix)]
  }

  #leftIn(status: string): Leftovers | undefined {
    if (status === '?') return undefined
    const entries = status.split(' ').filter(Boolean)
    for (const entry of entries.filter(isId)) this.ids.add(entry.replace('#', ''))
    return new Set(entries)
  }

  /** The key and the arguments of lua/scan.lua. */
  #stepOf(shard: number, cursor: string): [string, string[]] {
    const start = this.#starts()[shard]!
    const key = lockIndexKey(start)
    return [key, [key, cursor, `${globEscaped(start)}*[:+]*`, String(KEYS_PER_STEP)]]
  }

  async #page(shard: number, cursor: string): Promise<Page> {
    const [key, args] = this.#stepOf(shard, cursor)
    const options = { background: true, whole: cursor === '0' }
    return this.#pageOf(shard, await this.connection.call(SCAN, [key], args, options))
  }

  #pageOf(shard: number, [next, ...names]: readonly string[]): Page {
    const start = this.#starts()[shard]!
    const ours = shard < this.store.starts.length ? names : []
    const keys = ours.flatMap((name) => parseOldName(shard, name.slice(start.length)) ?? [])
    for (const { id } of keys) this.ids.add(id)
    return {
      keys,
      receipts: ours.filter((name) => isReceipt(name.slice(start.length))),
      tallies: names.filter((name) => isTally(name.slice(this.prefix.length + 1))),
      shard,
      cursor: next!,
    }
  }
}
