import type { Writable } from 'node:stream'
import type { Redis } from 'ioredis'
import { type Client, type Emitter, watchClient } from './client.js'

type Run = (script: string, keyCount: number, rest: (string | Buffer)[]) => Promise<unknown>

/** An ioredis `Redis` or `Cluster`, version 5 or 6. */
export interface IoRedis extends Emitter {
  readonly status: string
  readonly isCluster: boolean
  connect(): Promise<unknown>
  refreshSlotsCache?(): void
  nodes?(role: 'master'): { readonly stream?: Writable }[]
  evalshaBuffer: Run
  evalBuffer: Run
}

const RECONNECT_MS = 200

export function fromIoRedis(redis: IoRedis): Client {
  const watch = watchClient(redis)
  return {
    cluster: redis.isCluster,
    exchanges: watch.exchanges,
    status() {
      // With `lazyConnect` it waits to be asked. A failure to connect shows in its status.
      if (redis.status === 'wait') redis.connect().catch(() => {})
      if (redis.status === 'ready') return 'ready'
      return !watch.cause && ['wait', 'connecting', 'connect'].includes(redis.status) ? 'connecting' : 'down'
    },
    cause: () => watch.cause,
    run: (command, script, keys, args) =>
      redis[command === 'eval' ? 'evalBuffer' : 'evalshaBuffer'](script, keys.length, [...keys, ...args]),
    holdWrites() {
      const streams = redis.nodes?.('master').map(({ stream }) => stream) ?? []
      for (const stream of streams) stream?.cork()
      return () => {
        for (const stream of streams) stream?.uncork()
      }
    },
    // A Cluster client learns of a failover from errors, and a master that has gone silent gives none.
    reconnect: () => redis.status === 'ready' && redis.refreshSlotsCache?.(),
    close: () => watch.release(),
  }
}

/** A connection of our own. Neither its socket nor its timers keep the process alive. */
export function fromUrl(url: string): Client {
  let redis: Redis | undefined
  let client: Client | undefined
  let failure: Error | undefined
  let closed = false

  // Loaded here, so that those who bring a client or use none do not wait for it.
  import('ioredis')
    .then(({ Redis }) => {
      if (closed) return
      const opened = new Redis(url, {
        retryStrategy: null,
        enableReadyCheck: false,
        disableClientInfo: true,
        connectTimeout: 3000,
        disconnectTimeout: 0,
      })
      opened.on('connect', () => opened.stream.unref())
      opened.on('end', () =>
        setTimeout(() => closed || opened.connect().catch(() => {}), RECONNECT_MS).unref(),
      )
      redis = opened
      client = fromIoRedis(opened as unknown as IoRedis)
    })
    .catch((error: Error) => {
      failure = error
    })

  return {
    cluster: false,
    exchanges: new Set(),
    status: () => client?.status() ?? (failure || closed ? 'down' : 'connecting'),
    cause: () => client?.cause() ?? failure,
    run: (...command) => client!.run(...command),
    reconnect: () => redis?.stream?.destroy(),
    close() {
      closed = true
      redis?.disconnect()
    },
  }
}
