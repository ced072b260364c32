import type { Events } from '../../limiter/events.js'
import type { Log } from '../../base/log.js'
import { undoIfDenied } from '../all-or-nothing.js'
import { after, all } from '../pending.js'
import type { Check, Pending, Store } from '../../core/store.js'
import { explain } from './causes.js'
import type { Connection } from './connection.js'
import { laneStart, TAGS, tagIndex } from './keys.js'
import { Lane, type LaneListener } from './batcher.js'

interface Settings {
  readonly prefix: string
  readonly timeoutMs: number
  readonly log: Log
  readonly events: Events
}

/** The store on Redis: one lane, or on Cluster one per hash tag. An outage lasts while any lane is down. */
export class RedisStore implements Store {
  readonly #lanes: Lane[]

  constructor(connection: Connection, { prefix, timeoutMs, log, events }: Settings) {
    const down = new Set<Lane>()
    const listener: LaneListener = {
      down(lane, cause) {
        if (down.has(lane) || down.add(lane).size > 1) return
        log.warn(`deciding without Redis, as onStoreError says, until it is back: ${explain(cause)}`)
        events.emit('degraded', cause)
      },
      up(lane) {
        down.delete(lane)
        if (down.size > 0) return
        log.info('Redis is back, and limits are shared again')
        events.emit('recovered', undefined)
      },
      roundTrip: (ms) => events.emit('roundtrip', ms),
    }
    const tags = connection.client.cluster ? TAGS : [undefined]
    this.#lanes = tags.map((tag) => new Lane(connection, laneStart(prefix, tag), timeoutMs, listener))
  }

  decide(checks: readonly Check[]): Pending {
    if (this.#lanes.length === 1) return this.#lanes[0]!.decide(checks)
    if (checks.length === 1) return this.#laneOf(checks[0]!).decide(checks)

    const parts = new Map<Lane, Check[]>()
    for (const check of checks) {
      const lane = this.#laneOf(check)
      parts.set(lane, [...(parts.get(lane) ?? []), check])
    }
    return after(all([...parts].map(([lane, part]) => lane.decide(part))), () => undoIfDenied(this, checks))
  }

  async close(): Promise<void> {
    await Promise.all(this.#lanes.map((lane) => lane.close()))
  }

  #laneOf({ key }: Check): Lane {
    return this.#lanes[tagIndex(key)]!
  }
}
