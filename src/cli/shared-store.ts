import { Log } from '../base/log.js'
import type { Adjusted, Adjustment } from '../core/adjustment.js'
import { type Check, type Mode, usesRedis } from '../core/check.js'
import type { Outcome } from '../core/outcome.js'
import { Events } from '../limiter/events.js'
import { explain } from '../stores/redis/causes.js'
import { RedisListing } from '../stores/redis/listing.js'
import { RedisStore } from '../stores/redis/redis-store.js'
import { type KnownRule, namesOf } from './known-rules.js'
import { type Session, TIMEOUT_MS } from './redis.js'

/** The limiters' own store, but with nothing to fall back on: what Redis does not answer is an error. */
export class SharedStore {
  readonly redis: RedisStore
  readonly listing: RedisListing
  #cause: Error | undefined

  constructor({ connection, prefix }: Session) {
    const log = new Log({ warn() {}, info() {} })
    const events = new Events(log)
    events.on('degraded', (cause) => {
      this.#cause = cause
    })
    this.redis = new RedisStore(connection, { prefix, timeoutMs: TIMEOUT_MS, log, events })
    this.listing = new RedisListing(connection, prefix, () => this.redis.keyStarts())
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
