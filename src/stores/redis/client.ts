import { isDrop } from './causes.js'

/** All that headgate needs from a Redis client. There is one implementation per library. */
export interface Client {
  /** It is a Cluster client. A plain one may still lead to a server that enforces hash slots. */
  readonly cluster: boolean
  /** It may run commands in another order than they were given in, as a pool does. */
  readonly reorders?: boolean
  /** `connecting` is for a first connection, or one that replaces a dropped one, until an attempt fails. */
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
  /**
   * Follows a command that is waiting for its reply, known by its first key and its argument. The result tells
   * whether Redis has answered a command ahead of it, the app's own included, since it was last called.
   */
  follow(key: string, argument: string): () => boolean
  /** Keeps commands from leaving until the result is called, so that those for one server share a packet. */
  holdWrites?(): () => void
  /** Somebody is waiting: if the connection was dropped, replaces it now and not after the client's usual delay. */
  hurry?(): void
  /** Looks for another way to Redis, as far as that cannot disturb the client's other users. */
  reconnect?(): void
  /** Its server is one node of a Cluster: connects to them all instead. */
  joinCluster?(): void
  close(): void
}

export interface Emitter {
  on(event: string, listener: (error: Error) => void): unknown
  off(event: string, listener: (error: Error) => void): unknown
}

/** The errors of a client since it was last ready, however many limiters share it. */
export class Watch {
  static readonly #all = new WeakMap<Emitter, Watch>()
  cause: Error | undefined
  /** An attempt to connect has failed. */
  refused = false
  #users = 0

  /** Without a listener node-redis throws on a disconnect, and ioredis prints every failed attempt. */
  static of(emitter: Emitter): Watch {
    const watch = Watch.#all.get(emitter) ?? new Watch(emitter)
    watch.#users++
    return watch
  }

  private constructor(private readonly emitter: Emitter) {
    Watch.#all.set(emitter, this)
    emitter.on('error', this.#onError)
    emitter.on('ready', this.clear)
  }

  /** Call once for each `of`. */
  release(): void {
    if (--this.#users > 0) return
    Watch.#all.delete(this.emitter)
    this.emitter.off('error', this.#onError)
    this.emitter.off('ready', this.clear)
  }

  readonly clear = () => {
    this.cause = undefined
    this.refused = false
  }

  readonly #onError = (error: Error) => {
    // A server that refuses a connection then closes it. The refusal is the cause.
    if (this.refused && isDrop(error)) return
    this.cause = error
    this.refused = !isDrop(error)
  }
}
