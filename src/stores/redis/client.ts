/** When a command was sent and when Redis answered it, on `performance.now()`. */
export interface Exchange {
  sentAt: number
  answeredAt: number
}

/** All that headgate needs from a Redis client. There is one implementation per library. */
export interface Client {
  readonly cluster: boolean
  /** The latest exchange of each batcher that uses this client, whichever limiter it belongs to. */
  readonly exchanges: Set<Exchange>
  /** `connecting` is for a connection that has not failed yet. */
  status(): 'ready' | 'connecting' | 'down'
  /** Why it is not ready, if it said. */
  cause(): Error | undefined
  /** Runs a script. Strings in the reply come back as Buffers. */
  run(
    command: 'evalsha' | 'eval',
    script: string,
    keys: string[],
    args: (string | Buffer)[],
  ): Promise<unknown>
  /** Keeps commands from leaving until the result is called, so that those for one server share a packet. */
  holdWrites?(): () => void
  /** Looks for another way to Redis, as far as that cannot disturb the client's other users. */
  reconnect?(): void
  close(): void
}

export interface Emitter {
  on(event: string, listener: (error: Error) => void): unknown
  off(event: string, listener: (error: Error) => void): unknown
}

interface Watch {
  /** The client's last error since it was last ready. */
  cause: Error | undefined
  readonly exchanges: Set<Exchange>
  /** Call once for each `watchClient`. */
  release(): void
}

const watches = new WeakMap<Emitter, Watch & { users: number }>()

/**
 * Listens for a client's errors, once however many limiters share it. Without a listener node-redis throws
 * on a disconnect, and ioredis prints every failed attempt.
 */
export function watchClient(emitter: Emitter): Watch {
  let watch = watches.get(emitter)
  if (!watch) {
    const onError = (error: Error) => {
      created.cause = error
    }
    const onReady = () => {
      created.cause = undefined
    }
    const created: Watch & { users: number } = {
      cause: undefined,
      exchanges: new Set(),
      users: 0,
      release() {
        if (--created.users > 0) return
        watches.delete(emitter)
        emitter.off('error', onError)
        emitter.off('ready', onReady)
      },
    }
    emitter.on('error', onError)
    emitter.on('ready', onReady)
    watches.set(emitter, created)
    watch = created
  }
  watch.users++
  return watch
}
