import { isRefusedInScript } from '../causes.js'
import type { Connection } from '../connection.js'
import { lockIndexKey, monitoringStart } from '../keys.js'
import { FORMAT_1_DROP_TALLIES, FORMAT_1_STATUS, SCAN } from '../lua.generated.js'
import type { RedisStore } from '../redis-store.js'
import type { Leftovers } from './leftovers.js'
import { isReceipt, isTally, type OldKey, oldCatalogKey, parseOldName, statusKeys } from './names.js'

/** A step holds Redis for about half a millisecond. */
const KEYS_PER_STEP = 500

/** The keys that one step of a scan found, and that are named as format 1 named them. */
export interface Page {
  readonly keys: readonly (OldKey & { readonly isSet: boolean })[]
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
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
    private readonly store: RedisStore,
  ) {}

  /** It takes one round trip, whatever Redis has cached. */
  async firstLook(): Promise<FirstLook> {
    const [{ left }, pages] = await Promise.all([
      this.status('read'),
      Promise.all(this.#starts().map((_, shard) => this.#page(shard, '0'))).catch((error: Error) =>
        isRefusedInScript(error) ? error : Promise.reject(error),
      ),
    ])
    return { published: left, pages }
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
    const left: Leftovers | undefined =
      status === '?' ? undefined : new Set(status!.split(' ').filter(Boolean))
    return { left, isOurTurn: turn === 'yes' }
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

  async #page(shard: number, cursor: string): Promise<Page> {
    const start = this.#starts()[shard]!
    const key = lockIndexKey(start)
    const args = [key, cursor, `${start.replace(/[*?[\]\\]/g, '\\$&')}*[:+]*`, String(KEYS_PER_STEP)]
    const options = { background: true, whole: cursor === '0' }
    const [next, ...names] = await this.connection.call(SCAN, [key], args, options)
    const ours = shard < this.store.starts.length ? names : []
    return {
      keys: ours.flatMap((name) => parseOldName(shard, name.slice(start.length)) ?? []),
      receipts: ours.filter((name) => isReceipt(name.slice(start.length))),
      tallies: names.filter((name) => isTally(name.slice(this.prefix.length + 1))),
      shard,
      cursor: next!,
    }
  }
}
