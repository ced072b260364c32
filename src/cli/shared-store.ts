import { Log } from '../base/log.js'
import type { Adjusted, Adjustment } from '../core/adjustment.js'
import { type Check, type Mode, usesRedis } from '../core/check.js'
import type { Outcome } from '../core/outcome.js'
import { Events } from '../limiter/events.js'
import { explain } from '../stores/redis/causes.js'
import { UpgradingStore } from '../stores/redis/format-1/upgrading-store.js'
import type { RedisListing } from '../stores/redis/listing.js'
import { type KnownRule, namesOf } from './known-rules.js'
import { type Session, TIMEOUT_MS } from './redis.js'

/** The limiters' own store, but with nothing to fall back on: what Redis does not answer is an error. */
export class SharedStore {
  readonly redis: UpgradingStore
  readonly listing: RedisListing
  #cause: Error | undefined

  constructor({ connection, prefix }: Session) {
    const log = new Log({ warn() {}, info() {} })
    const events = new Events(log)
    events.on('degraded', (cause) => {
      this.#cause = cause
    })
    this.redis = new UpgradingStore(connection, { prefix, timeoutMs: TIMEOUT_MS, log, events, sweeps: false })
    this.listing = this.redis.listing
  }

  async decide(check: Check, mode: Mode): Promise<Outcome> {
    return this.#answered((await this.redis.decide([check], mode))[0]!)
  }

  async adjust(adjustment: Adjustment): Promise<Adjusted> {
    return this.#answered(await this.redis.adjust(adjustment))
  }

  readonly reset = (checks: readonly Check[]) =>
    Promise.all(checks.map((check) => this.adjust({ kind: 'reset', check })))

  #answered<T extends { degraded: boolean }>(answer: T): T {
    if (answer.degraded) throw new Error(`Redis failed: ${explain(this.#cause)}`)
    return answer
  }
}

/** The rules whose counts are in Redis. Throws if there are none. */
export function countingInRedis(rules: readonly KnownRule[]): KnownRule[] {
  const shared = rules.filter(({ counter }) => usesRedis(counter))
  if (shared.length > 0) return shared
  throw new Error(
    `each process keeps its own counts under ${namesOf(rules).join(', ')}, out of the command's reach`,
  )
}
