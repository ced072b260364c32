import type { Socket } from 'node:net'
import { slotOf } from '../../base/on-demand.cjs'
import { type Client, Watch } from './client.js'
import { type Commander, runnerOf } from './ioredis-commands.js'
import { leaveFormerMaster, type SentinelClient } from './sentinel.js'

interface Sent {
  readonly command: { readonly args: readonly unknown[] }
}

/** One connection. `commandQueue` holds the commands that await a reply, oldest first. */
interface Node {
  readonly stream?: Socket
  readonly commandQueue?: { peekFront(): Sent | undefined; toArray(): Sent[] }
}

/** An ioredis `Redis` or `Cluster`, version 5 or 6. What it does not document is optional here. */
export interface IoRedis extends SentinelClient, Commander, Node {
  readonly status: string
  readonly isCluster: boolean
  readonly options: { readonly keyPrefix?: string; readonly sentinels?: unknown; readonly role?: string }
  readonly slots?: readonly (readonly string[] | undefined)[]
  readonly connectionPool?: { getInstanceByKey(address: string | undefined): Node | undefined }
  readonly retryAttempts?: number
  reconnectTimeout?: NodeJS.Timeout | null
  connect(): Promise<unknown>
  refreshSlotsCache?(): void
  nodes?(role: 'master'): Node[]
}

export function fromIoRedis(redis: IoRedis): Client {
  const watch = Watch.of(redis)
  // A failure to connect shows in its status.
  const connect = () => void redis.connect().catch(() => {})
  return {
    cluster: redis.isCluster,
    status() {
      if (redis.status === 'ready') return 'ready'
      // With `lazyConnect` it waits to be asked.
      if (redis.status === 'wait') connect()
      return watch.refused || redis.status === 'end' ? 'down' : 'connecting'
    },
    cause() {
      if (watch.cause) return watch.cause
      if (redis.status === 'end') return new Error('the client is closed')
      // It reports no error when a server hangs up in good order, as a full one does.
      if (redis.retryAttempts) return new Error('Connection is closed by the server')
    },
    run: runnerOf(redis),
    follow: (key, argument) => follow(redis, key, argument),
    holdWrites() {
      const streams = redis.nodes?.('master').map(({ stream }) => stream) ?? []
      for (const stream of streams) stream?.cork()
      return () => {
        for (const stream of streams) stream?.uncork()
      }
    },
    // Its first attempt comes after up to 250 ms. Later ones keep the app's own back-off.
    hurry() {
      if (redis.status !== 'reconnecting' || redis.retryAttempts !== 1 || !redis.reconnectTimeout) return
      clearTimeout(redis.reconnectTimeout)
      redis.reconnectTimeout = null
      connect()
    },
    // A client learns of a failover from errors, and a master that has gone silent gives none.
    reconnect() {
      if (redis.options.sentinels && redis.options.role === 'master') leaveFormerMaster(redis)
      else if (redis.status === 'ready') redis.refreshSlotsCache?.()
    },
    close: () => watch.release(),
  }
}

function follow(redis: IoRedis, key: string, argument: string): () => boolean {
  const slot = redis.isCluster ? slotOf((redis.options.keyPrefix ?? '') + key) : 0
  let ahead: Sent[] = []
  let front = 0
  return () => {
    const node = redis.isCluster ? redis.connectionPool?.getInstanceByKey(redis.slots?.[slot]?.[0]) : redis
    const queue = node?.commandQueue
    const first = queue?.peekFront()
    if (!queue || !first) return false
    const before = front
    front = ahead.indexOf(first, before)
    if (front >= 0) return front > before

    // If ours was lost with a connection, it is in no queue, and nothing is ahead of it.
    const waiting = queue.toArray()
    ahead = waiting.slice(0, waiting.findIndex(({ command }) => command.args.includes(argument)) + 1)
    front = 0
    return false
  }
}
