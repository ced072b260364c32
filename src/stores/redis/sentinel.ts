import type { Socket } from 'node:net'
import { clearTimeout, setTimeout } from '../../base/timers.js'
import type { Emitter } from './client.js'

const SEARCH_MS = 2000
const SCOUT = {
  lazyConnect: false,
  retryStrategy: null,
  sentinelRetryStrategy: null,
  sentinelCommandTimeout: 500,
  failoverDetector: false,
  disconnectTimeout: 0,
}

/** An ioredis client that finds its server through Sentinel. */
export interface SentinelClient extends Emitter {
  readonly stream?: Socket
  duplicate(options: typeof SCOUT): SentinelClient
  disconnect(): void
}

/** Every limiter on a client asks for a search, and one at a time is enough. */
const searching = new WeakSet<SentinelClient>()

const addressOf = (socket?: Socket) => socket?.remotePort && `${socket.remoteAddress} ${socket.remotePort}`

/**
 * ioredis asks Sentinel for the master only when it connects, so it stays with one that froze. This lets a second
 * client ask. Only if that is sent elsewhere is the first one's connection dropped, which it then replaces by itself.
 */
export function leaveFormerMaster(redis: SentinelClient): void {
  const { stream } = redis
  const address = addressOf(stream)
  if (!address || searching.has(redis)) return
  searching.add(redis)
  const scout = redis.duplicate(SCOUT)
  const finish = () => {
    clearTimeout(tooLong)
    searching.delete(redis)
    scout.disconnect()
  }
  const tooLong = setTimeout(finish, SEARCH_MS).unref()
  // A search that fails is made again for as long as the outage lasts.
  scout.on('error', () => {})
  scout.on('connect', () => {
    const master = addressOf(scout.stream)
    if (master && master !== address) stream!.destroy()
    finish()
  })
}
