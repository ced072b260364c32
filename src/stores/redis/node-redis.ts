import { slotOf } from '../../base/on-demand.cjs'
import { type Client, type Emitter, Watch } from './client.js'
import { staggering } from './stagger.js'

type Run = (script: string, options: { keys: string[]; arguments: (string | Buffer)[] }) => Promise<unknown>

interface Decoder {
  onReply(reply: unknown): unknown
}

/** One connection. */
interface Node {
  _getQueue?(): { readonly decoder?: Decoder; readonly pendingCount?: number }
  clusterSlots(): Promise<{ master: { id: string } }[]>
}

interface Master {
  readonly id: string
  readonly client?: Node
}

/** A node-redis client, pool or cluster, version 5 or 6. What starts with `_` is not documented, so it is optional. */
export interface NodeRedis extends Emitter, Node {
  readonly isOpen: boolean
  /** A pool has none, nor has a cluster before 6.2. */
  readonly isReady?: boolean
  listenerCount(event: string): number
  withTypeMapping(mapping: Record<number, unknown>): { eval: Run; evalSha: Run }

  readonly tasksQueueLength?: number
  execute?(task: () => void): Promise<unknown>

  readonly masters?: readonly Master[]
  readonly slots?: readonly ({ readonly master: Master } | undefined)[]
  readonly _keyPrefix?: string
  readonly _slots?: { rediscover?(startWith: Node): Promise<unknown> }
}

/** RESP's type marker for strings. */
const BLOB_STRING = 36

const NEVER_EMITTED = 'headgate:anchor'

/**
 * A node-redis client inherits its table of listeners from the object that emits. Removing its last listener gives
 * it a table of its own, and no listener that is added later is ever called. So one stays for good.
 */
function anchorListeners(redis: NodeRedis): void {
  if (redis.listenerCount(NEVER_EMITTED) === 0) redis.on(NEVER_EMITTED, () => {})
}

export function fromNodeRedis(redis: NodeRedis): Client {
  anchorListeners(redis)
  const watch = Watch.of(redis)
  // `eval`, unlike `sendCommand`, applies `keyPrefix` and has one signature on every kind of client.
  const binary = redis.withTypeMapping({ [BLOB_STRING]: Buffer })
  const cluster = 'masters' in redis
  const pool = 'tasksQueueLength' in redis
  const isReady = pool
    ? readinessOfPool(redis, watch)
    : () => redis.isReady ?? (redis.isOpen && redis.masters!.length > 0)
  const stagger = staggering()
  let wasOpen = false
  return {
    cluster,
    reorders: pool,
    status() {
      wasOpen ||= redis.isOpen
      if (isReady()) return 'ready'
      return watch.refused || (wasOpen && !redis.isOpen) ? 'down' : 'connecting'
    },
    cause: () => watch.cause ?? (redis.isOpen ? undefined : new Error('the client is closed')),
    run: (command, script, keys, args) =>
      binary[command === 'eval' ? 'eval' : 'evalSha'](script, { keys, arguments: args }).then(stagger),
    follow(key) {
      if (pool) return followPool(redis)
      return follow(cluster ? redis.slots?.[slotOf((redis._keyPrefix ?? '') + key)]?.master.client : redis)
    },
    // It fails if no master can be asked. The breaker calls again.
    reconnect: cluster ? () => void findNewMasters(redis).catch(() => {}) : undefined,
    close: () => watch.release(),
  }
}

/** A pool says when a connection fails, but not when one is ready. It does hand a task to a ready one. */
function readinessOfPool(pool: NodeRedis, watch: Watch): () => boolean {
  let served = false
  let asking = false
  return () => {
    if (served && !watch.cause) return pool.isOpen
    if (asking || !pool.isOpen) return false
    asking = true
    pool.execute!(() => {
      served = true
      watch.clear()
    })
      .catch(() => {})
      .finally(() => {
        asking = false
      })
    return false
  }
}

const replyCounts = new WeakMap<Decoder, { count: number }>()

/** node-redis shows neither its socket nor its queue, so the replies are counted as its decoder hands them on. */
function repliesOf(decoder: Decoder): { count: number } {
  const known = replyCounts.get(decoder)
  if (known) return known
  const replies = { count: 0 }
  const { onReply } = decoder
  decoder.onReply = (reply) => {
    replies.count++
    return onReply(reply)
  }
  replyCounts.set(decoder, replies)
  return replies
}

function follow(node: Node | undefined): () => boolean {
  const queue = node?._getQueue?.()
  if (!queue?.decoder) return () => false
  const replies = repliesOf(queue.decoder)
  let seen = replies.count
  // Any reply after these is to a command that came after ours.
  const last = seen + (queue.pendingCount ?? Number.POSITIVE_INFINITY)
  return () => {
    const moved = replies.count > seen && seen < last
    seen = replies.count
    return moved
  }
}

/** In a pool, commands queue for a free connection. */
function followPool(pool: NodeRedis): () => boolean {
  let queued = pool.tasksQueueLength!
  let ahead = queued
  return () => {
    const served = Math.min(ahead, Math.max(0, queued - pool.tasksQueueLength!))
    queued = pool.tasksQueueLength!
    ahead -= served
    return served > 0
  }
}

/**
 * A cluster learns of a failover when a connection breaks, and that to a frozen master does not. It must be told
 * to ask a master that answers, because it would wait for ever on the frozen one.
 */
async function findNewMasters(cluster: NodeRedis): Promise<void> {
  const masters = cluster.masters ?? []
  const { client, shards } = await Promise.any(
    masters.map(async ({ client }) => ({ client: client!, shards: await client!.clusterSlots() })),
  )
  const isKnown = ({ master }: (typeof shards)[number]) => masters.some(({ id }) => id === master.id)
  if (!shards.every(isKnown)) await cluster._slots?.rediscover?.(client)
}
