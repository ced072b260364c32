import { type Counter, idOf } from '../../core/check.js'
import type { Listed, Listing, Search } from '../../core/listing.js'
import { cannotRead } from './causes.js'
import type { Connection } from './connection.js'
import { globEscaped, lockIndexKey, parseClientKey } from './keys.js'
import { SCAN, SCAN_READ } from './lua.generated.js'
import { withConstants } from './script.js'

const READ_SCRIPT = withConstants(SCAN_READ)

/** A step holds Redis for under a millisecond, also when every key matches and none is in the CPU's cache. */
const KEYS_PER_STEP = 250
const WIDE_STEPS = 4

interface Match {
  readonly name: string
  readonly isLock: boolean
  readonly counter: Counter
  readonly key: string
}

/** Lists clients with SCAN. It runs in a script, which every kind of client takes to the server of a given key. */
export class RedisListing implements Listing {
  /** `starts` gives what the keys of each batcher start with. `older` comes first, for format 1. */
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
    private readonly starts: () => Promise<readonly string[]>,
    private readonly older: (search: Search) => AsyncIterable<Listed[]>,
  ) {}

  async *list(search: Search): AsyncIterable<Listed[]> {
    const { counters, locksOnly, matches } = search
    if (counters.length === 0) return
    yield* this.older(search)
    const states = new Map(counters.map((counter) => [idOf(counter.identity), counter]))
    const locks = new Map(counters.map((counter) => [idOf(counter.lockIdentity), counter]))
    const starts = await this.starts()
    const pattern = `${globEscaped(this.prefix)}:*`
    // A server has several hash tags, and its scan shows which. They need no scan of their own.
    const scanned = new Set<string>()
    for (const start of starts) {
      if (scanned.has(start)) continue
      for await (const names of this.#scan(start, pattern, locksOnly ? `${pattern}!*` : pattern)) {
        const byStart = new Map<string, Match[]>()
        for (const name of names) {
          const parsed = parseClientKey(this.prefix, name)
          if (!parsed || !starts.includes(parsed.start)) continue
          const { id, isLock, key } = parsed
          scanned.add(parsed.start)
          const counter = isLock ? locks.get(id) : locksOnly ? undefined : states.get(id)
          if (!counter || !matches(counter, key)) continue
          if (!byStart.has(parsed.start)) byStart.set(parsed.start, [])
          byStart.get(parsed.start)!.push({ name, isLock, counter, key })
        }
        for (const [start, found] of byStart) yield await this.#read(start, found)
      }
    }
  }

  /** Rejects if this server or this user cannot scan. */
  async probe(): Promise<void> {
    for await (const _ of this.#scan((await this.starts())[0]!, '', '')) return
  }

  /** The first steps take `widePattern`, to see which hash tags the server has. */
  async *#scan(start: string, widePattern: string, pattern: string): AsyncIterable<string[]> {
    const key = lockIndexKey(start)
    for (let step = 0, cursor = '0'; step === 0 || cursor !== '0'; step++) {
      const args = [key, cursor, step < WIDE_STEPS ? widePattern : pattern, KEYS_PER_STEP]
      const [next, ...names] = await this.#call(SCAN, [key], args)
      cursor = next!
      yield names
    }
  }

  async #read(start: string, found: readonly Match[]): Promise<Listed[]> {
    const states = found.filter(({ isLock }) => !isLock)
    const ordered = [...states, ...found.filter(({ isLock }) => isLock)]
    const keys = [lockIndexKey(start), ...ordered.map(({ name }) => name)]
    const reply = await this.#call(READ_SCRIPT, keys, [states.length])
    return ordered
      .map(({ counter, key }, i) => ({
        counter,
        key,
        shownKey: reply[2 * i + 1] || key,
        blockedMs: Number(reply[2 * i]),
      }))
      .filter(({ blockedMs }) => blockedMs >= 0)
  }

  #call(script: string, keys: string[], args: readonly (string | number)[]): Promise<string[]> {
    return this.connection.call(script, keys, args.map(String)).catch(cannotRead('the clients'))
  }
}
