import type { Check, Pending, Store } from '../../core/store.js'
import { undoIfDenied } from '../all-or-nothing.js'
import { after, all } from '../pending.js'
import { Batcher } from './batcher.js'
import type { Connection } from './connection.js'
import { tagIndex } from './keys.js'
import { type Health, type ShardSettings, Shards } from './shards.js'

interface Settings extends ShardSettings {
  readonly timeoutMs: number
}

/** The store on Redis. It hands each check to the batcher of its key. */
export class RedisStore implements Store {
  readonly #shards: Shards<Batcher>

  constructor(connection: Connection, settings: Settings) {
    this.#shards = new Shards(
      connection,
      settings,
      (start, listener) => new Batcher(connection, start, settings.timeoutMs, listener),
    )
  }

  decide(checks: readonly Check[]): Pending {
    const starting = this.#shards.starting()
    if (starting) return starting.then(() => this.decide(checks))
    if (this.#shards.all.length === 1) return this.#shards.all[0]!.decide(checks)
    if (checks.length === 1) return this.#batcherOf(checks[0]!).decide(checks)

    const parts = new Map<Batcher, Check[]>()
    for (const check of checks) {
      const batcher = this.#batcherOf(check)
      parts.set(batcher, [...(parts.get(batcher) ?? []), check])
    }
    return after(all([...parts].map(([batcher, part]) => batcher.decide(part))), () =>
      undoIfDenied(this, checks),
    )
  }

  health(): Promise<Health> {
    return this.#shards.health()
  }

  close(): Promise<void> {
    return this.#shards.close()
  }

  #batcherOf({ key }: Check): Batcher {
    return this.#shards.all[tagIndex(key)]!
  }
}
