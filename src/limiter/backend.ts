import { Log } from '../base/log.js'
import type { Catalog } from '../core/catalog.js'
import type { History } from '../core/history.js'
import type { Listing } from '../core/listing.js'
import type { Health, Store } from '../core/store.js'
import type { PolicySource, Watch } from '../sources/source.js'
import { MemoryHistory } from '../stores/memory/history.js'
import { RedisCatalog } from '../stores/redis/catalog.js'
import { Connection } from '../stores/redis/connection.js'
import { UpgradingStore } from '../stores/redis/format-1/upgrading-store.js'
import { RedisHistory } from '../stores/redis/history.js'
import { DEFAULT_PREFIX } from '../stores/redis/options.js'
import { Events } from './events.js'
import { type CommonOptions, timeoutOf } from './options.js'

/** A limiter's stores, log and events. This is the only file of the limiter that creates anything on Redis. */
export interface Backend {
  readonly log: Log
  readonly events: Events
  /** The store that servers share. Without one, everything counts in this process. */
  readonly shared: Store | undefined
  /** Of the shared store. */
  readonly listing: Listing | undefined
  readonly catalog: Catalog | undefined
  readonly history: History
  /** Follows a source, and hands each policy to `apply`. */
  watch(source: PolicySource, apply: (policy: unknown) => void): Watch
  health(): Promise<Health>
  /** Lets what is under way finish, and closes what it opened. */
  close(): Promise<void>
}

/** `options` have passed their schema. */
export function backendOf(options: CommonOptions<never, never>): Backend {
  const { redis, prefix = DEFAULT_PREFIX } = options
  const log = new Log(options.logger ?? console)
  const events = new Events(log)
  const connection = redis ? new Connection(redis) : undefined
  const shared =
    connection && new UpgradingStore(connection, { prefix, timeoutMs: timeoutOf(options), log, events })
  const catalog = connection && new RedisCatalog(connection, prefix)
  if (redis === undefined && isOneOfSeveral()) {
    log.warn(
      'without `redis`, each process counts on its own: set it, or say `redis: false` if that is meant',
    )
  }
  return {
    log,
    events,
    shared,
    listing: shared?.listing,
    catalog,
    history: catalog ? new RedisHistory(connection!, prefix, catalog) : new MemoryHistory(),
    watch: (source, apply) => source.watch({ connection, prefix, log, apply }),
    health: async () => shared?.health() ?? { ok: true },
    async close() {
      await shared?.close()
      connection?.client.close()
    },
  }
}

/** In production, and in a worker of node:cluster or pm2, other processes probably serve the same clients. */
function isOneOfSeveral(): boolean {
  const { process } = globalThis
  if (!process) return false
  if (process.env.NODE_ENV === 'production' || process.env.pm_id !== undefined) return true
  // Only a process with a channel to its parent can be a worker, so no other loads the module.
  return (
    process.send !== undefined && Reflect.get(process.getBuiltinModule('node:cluster'), 'isWorker') === true
  )
}
