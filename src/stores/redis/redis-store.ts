import { after, asIs, type Eventually } from '../../base/eventually.js'
import type { Adjusted, Adjustment } from '../../core/adjustment.js'
import { type Check, type Mode, storedKeyOf } from '../../core/check.js'
import type { Outcome } from '../../core/outcome.js'
import type { ChainingStore, Health } from '../../core/store.js'
import { partsOf, Spread } from '../spread.js'
import type { Batcher } from './batcher.js'
import type { Connection } from './connection.js'
import { tagIndex } from './keys.js'
import { type ShardSettings, Shards } from './shards.js'

/** The store on Redis. It hands each check to the batcher of its key. */
export class RedisStore implements ChainingStore {
  readonly shards: Shards
  readonly #spread = new Spread()

  constructor(connection: Connection, settings: ShardSettings) {
    this.shards = new Shards(connection, settings)
  }

  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    return this.decideThen(checks, mode, asIs)
  }

  decideThen<T>(
    checks: readonly Check[],
    mode: Mode,
    next: (outcomes: readonly Outcome[]) => T,
  ): Eventually<T> {
    const starting = this.shards.starting()
    if (starting) return starting.then(() => this.decideThen(checks, mode, next))
    if (checks.length === 1 || this.shards.all.length === 1)
      return this.batcherOf(checks[0]!).decideThen(checks, mode, next)
    return after(this.#spread.decide(partsOf(checks, this.batcherOf, asIs), mode), next)
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    const starting = this.shards.starting()
    if (starting) return starting.then(() => this.adjust(adjustment))
    return this.batcherOf(adjustment.check).adjust(adjustment)
  }

  /** What the keys of each batcher start with, as far as is known now. */
  get starts(): string[] {
    return this.shards.all.map(({ start }) => start)
  }

  async keyStarts(): Promise<string[]> {
    await this.shards.starting()
    return this.starts
  }

  health(): Promise<Health> {
    return this.shards.health()
  }

  close(): Promise<void> {
    return this.shards.close(() => this.#spread.idle())
  }

  readonly batcherOf = (check: Check): Batcher => {
    const { all } = this.shards
    return all[all.length === 1 ? 0 : tagIndex(storedKeyOf(check))]!
  }
}
