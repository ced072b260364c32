import { hash } from 'node:crypto'
import {
  clearInterval,
  clearTimeout,
  elapsedMs,
  setImmediate,
  setInterval,
  setTimeout,
} from '../../base/timers.js'
import { isDrop, isMissingScript, isRedirect, withoutSecrets } from './causes.js'
import type { Client } from './client.js'
import { fromIoRedis, type IoRedis } from './ioredis.js'
import { fromNodeRedis, type NodeRedis } from './node-redis.js'
import { fromUrl } from './own-client.js'
import { problemOfUrl, WHAT_TO_PASS } from './url.js'
import { Watchdog } from './watchdog.js'

/** An ioredis `Redis` or `Cluster`, or a node-redis client, pool or cluster. */
export type RedisClient =
  { readonly status: string; readonly isCluster: boolean } | { readonly isOpen: boolean }

const FIRST_CONNECTION_MS = 1000
/** How often those who wait for a connection look whether it is there. */
export const POLL_MS = 2
/** For commands that no request waits for. A policy can be megabytes. */
const CALL_TIMEOUT_MS = 2000
const CALL_TRIES = 3

export const shaOf = (script: string) => hash('sha1', script)

/** How to fix a value of the `redis` option that cannot work, if it cannot. */
export function problemOfRedis(value: unknown): string | undefined {
  const { navigator } = globalThis as { navigator?: { userAgent?: string } }
  if (navigator?.userAgent === 'Cloudflare-Workers') {
    return 'on Cloudflare Workers (workerd) a connection cannot outlive a request, so Redis cannot be used'
  }
  if (typeof value === 'string') return problemOfUrl(value)
  if (typeof value !== 'object' || value === null) return WHAT_TO_PASS
  if ('withTypeMapping' in value) return
  if ('evalshaBuffer' in value && 'sendCommand' in value) return
  if ('evalshaBuffer' in value) {
    return "a mock, such as ioredis-mock, cannot run headgate's scripts: in tests, pass `redis: false` to count in process"
  }
  if ('isOpen' in value && 'evalSha' in value)
    return 'this is node-redis 4: upgrade it to 5 or later, or pass its URL'
  if ('then' in value) return 'this is a promise: await it, and pass the client'
  return WHAT_TO_PASS
}

/** Runs scripts on any client, and never leaves one with a client that would keep it for later. */
export class Connection {
  readonly client: Client
  readonly #senders: (() => void)[] = []
  #started = false
  #starting: Promise<void> | undefined
  /** The first connection took too long, and has yet to be made. */
  #overdue = false

  constructor(redis: string | RedisClient) {
    if (typeof redis === 'string') this.client = fromUrl(redis)
    else if ('evalshaBuffer' in redis) this.client = fromIoRedis(redis as unknown as IoRedis)
    else this.client = fromNodeRedis(redis as NodeRedis)
  }

  /** Something to wait for until the first connection is made, is refused, or has taken too long. */
  firstConnection(): Promise<void> | undefined {
    if (this.#started) return this.#starting
    this.#started = true
    this.#starting ??= this.#whileConnecting()?.then(() => {
      this.#starting = undefined
      this.#overdue = this.client.status() === 'connecting'
    })
    return this.#starting
  }

  /** Calls `send` at the end of this turn of the event loop, with those of other channels. */
  soon(send: () => void): void {
    if (this.#senders.push(send) === 1) setImmediate(this.#sendAll)
  }

  readonly #sendAll = () => {
    if (this.#senders.length === 1) return this.#senders.pop()!()
    const release = this.client.holdWrites?.()
    for (const send of this.#senders.splice(0)) send()
    release?.()
  }

  /** The client's status, where `connecting` means that it is worth waiting for. */
  status(): ReturnType<Client['status']> {
    const status = this.client.status()
    this.#overdue &&= status !== 'ready'
    return this.#overdue ? 'down' : status
  }

  /** Why a command cannot be sent now, if it cannot. */
  notReady(): Error | undefined {
    if (this.status() === 'ready') return
    return withoutSecrets(this.client.cause() ?? new Error('the client is not connected'))
  }

  /**
   * Tells whether a command that failed so should go again once there is a connection. If a URL turns out to name
   * one node of a Cluster, connecting to the rest counts as the first connection.
   */
  recoversFrom(error: unknown): boolean {
    if (!isRedirect(error) || !this.client.joinCluster) return isDrop(error)
    this.client.joinCluster()
    this.#started = false
    return true
  }

  /**
   * Runs a script outside the path of requests, and returns the strings of its reply. One that is sent `whole` takes
   * one round trip, whatever Redis has cached.
   */
  async call(
    script: string,
    keys: string[],
    args: string[],
    { background = false, whole = false } = {},
  ): Promise<string[]> {
    for (let tries = 1; ; tries++) {
      await (this.firstConnection() ?? (background ? undefined : this.#whileConnecting()))
      const cause = this.notReady()
      if (cause) throw cause
      try {
        const reply = await within(
          CALL_TIMEOUT_MS,
          background,
          this.#run(...routed(script, keys), args, whole),
        )
        return [reply ?? []].flat().map(String)
      } catch (error) {
        if (tries === CALL_TRIES || !this.recoversFrom(error)) throw withoutSecrets(error)
      }
    }
  }

  #run(script: string, keys: string[], args: string[], whole: boolean): Promise<unknown> {
    if (whole) return this.client.run('eval', script, keys, args)
    return this.client.run('evalsha', shaOf(script), keys, args).catch((error: unknown) => {
      if (!isMissingScript(error)) throw error
      return this.client.run('eval', script, keys, args)
    })
  }

  #whileConnecting(): Promise<void> | undefined {
    if (this.status() !== 'connecting') return
    this.client.hurry?.()
    return new Promise((resolve) => {
      const finish = () => {
        clearInterval(poll)
        watchdog.stop()
        resolve()
      }
      const watchdog = new Watchdog(FIRST_CONNECTION_MS, { onTooLong: finish })
      const poll = setInterval(() => this.client.status() === 'connecting' || finish(), POLL_MS)
      watchdog.restart(elapsedMs())
    })
  }
}

/**
 * A sharding proxy sends a script to the server of its first key, and may not know of hash tags. With the tag
 * itself as that key, all keys of one tag are on one server there too.
 */
function routed(script: string, keys: string[]): [string, string[]] {
  const tag = keys[0]?.match(/^[^{]*\{[^}]+\}/)?.[0]
  return tag ? [`local KEYS = { unpack(KEYS, 2) } ${script}`, [tag, ...keys]] : [script, keys]
}

function within(ms: number, background: boolean, reply: Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    // Timers run before sockets are read, and the reply may be there.
    const timer = setTimeout(() => setImmediate(() => reject(new Error(`no reply within ${ms} ms`))), ms)
    if (background) timer.unref()
    reply.then(resolve, reject).finally(() => clearTimeout(timer))
  })
}
