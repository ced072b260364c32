import type { Log } from '../../base/log.js'
import type { Check, Pending, Store } from '../../core/store.js'
import type { Events } from '../../limiter/events.js'
import { undoIfDenied } from '../all-or-nothing.js'
import { after, all } from '../pending.js'
import { Batcher } from './batcher.js'
import { explain } from './causes.js'
import type { Channel, ChannelListener } from './channel.js'
import type { Connection } from './connection.js'
import { keyStart, TAGS, tagIndex } from './keys.js'

interface Settings {
  readonly prefix: string
  readonly timeoutMs: number
  readonly log: Log
  readonly events: Events
}

/** The store on Redis: one batcher, or on Cluster one per hash tag. An outage lasts while any batcher is down. */
export class RedisStore implements Store {
  readonly #batchers: Batcher[]

  constructor(connection: Connection, { prefix, timeoutMs, log, events }: Settings) {
    const down = new Set<Channel>()
    const listener: ChannelListener = {
      down(channel, cause) {
        if (down.has(channel) || down.add(channel).size > 1) return
        log.warn(`deciding without Redis, as onStoreError says, until it is back: ${explain(cause)}`)
        events.emit('degraded', cause)
      },
      up(channel) {
        down.delete(channel)
        if (down.size > 0) return
        log.info('Redis is back, and limits are shared again')
        events.emit('recovered', undefined)
      },
      roundTrip: (ms) => events.emit('roundtrip', ms),
    }
    const tags = connection.client.cluster ? TAGS : [undefined]
    this.#batchers = tags.map((tag) => new Batcher(connection, keyStart(prefix, tag), timeoutMs, listener))
  }

  decide(checks: readonly Check[]): Pending {
    if (this.#batchers.length === 1) return this.#batchers[0]!.decide(checks)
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

  async close(): Promise<void> {
    await Promise.all(this.#batchers.map((batcher) => batcher.close()))
  }

  #batcherOf({ key }: Check): Batcher {
    return this.#batchers[tagIndex(key)]!
  }
}
