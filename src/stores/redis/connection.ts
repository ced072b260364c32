import { hash } from 'node:crypto'
import { messageOf } from '../../base/errors.js'
import type { Client } from './client.js'
import { fromIoRedis, fromUrl, type IoRedis } from './ioredis.js'
import { fromNodeRedis, type NodeRedis } from './node-redis.js'
import { Watchdog } from './watchdog.js'

/** An ioredis `Redis` or `Cluster`, or a node-redis client or cluster. */
export type RedisClient =
  { readonly status: string; readonly isCluster: boolean } | { readonly isOpen: boolean }

const FIRST_CONNECTION_MS = 1000
const POLL_MS = 2
/** For commands that no request waits for. A policy can be megabytes. */
const CALL_TIMEOUT_MS = 2000

export const shaOf = (script: string) => hash('sha1', script)

export function isRedis(value: unknown): value is string | RedisClient {
  if (typeof value === 'string') return /^(rediss?:\/\/|\/)/.test(value)
  return (
    typeof value === 'object' && value !== null && ('evalshaBuffer' in value || 'withTypeMapping' in value)
  )
}

/** Runs scripts on any client, and never leaves one with a client that would keep it for later. */
export class Connection {
  readonly client: Client
  readonly #senders: (() => void)[] = []
  #started = false
  #starting: Promise<void> | undefined

  constructor(redis: string | RedisClient) {
    if (typeof redis === 'string') this.client = fromUrl(redis)
    else if ('evalshaBuffer' in redis) this.client = fromIoRedis(redis as unknown as IoRedis)
    else this.client = fromNodeRedis(redis as NodeRedis)
  }

  /** Something to wait for until the first connection is made, is refused, or has taken too long. */
  firstConnection(): Promise<void> | undefined {
    if (this.#started) return this.#starting
    this.#started = true
    if (this.client.status() !== 'connecting') return
    this.#starting = new Promise((resolve) => {
      const finish = () => {
        clearInterval(poll)
        watchdog.stop()
        this.#starting = undefined
        resolve()
      }
      const watchdog = new Watchdog(FIRST_CONNECTION_MS, finish)
      const poll = setInterval(() => this.client.status() === 'connecting' || finish(), POLL_MS)
      watchdog.restart(performance.now())
    })
    return this.#starting
  }

  /** Calls `send` at the end of this turn of the event loop, with those of other batchers, once there is a connection. */
  soon(send: () => void): void {
    if (this.#senders.push(send) > 1) return
    const sendAll = () => {
      const release = this.#senders.length > 1 ? this.client.holdWrites?.() : undefined
      for (const each of this.#senders.splice(0)) each()
      release?.()
    }
    const connecting = this.firstConnection()
    if (connecting) void connecting.then(sendAll)
    else setImmediate(sendAll)
  }

  /** Why a command cannot be sent now, if it cannot. */
  notReady(): Error | undefined {
    if (this.client.status() === 'ready') return
    return this.client.cause() ?? new Error('the client is not connected')
  }

  #run(script: string, keys: string[], args: string[]): Promise<unknown> {
    return this.client.run('evalsha', shaOf(script), keys, args).catch((error: unknown) => {
      if (!messageOf(error).includes('NOSCRIPT')) throw error
      return this.client.run('eval', script, keys, args)
    })
  }

  /** Runs a script outside the path of requests, and returns the strings of its reply. */
  async call(script: string, keys: string[], args: string[], { background = false } = {}): Promise<string[]> {
    await this.firstConnection()
    const cause = this.notReady()
    if (cause) throw cause
    let timer: NodeJS.Timeout | undefined
    const timeout = new Promise((_, reject) => {
      const fail = () => reject(new Error(`no reply within ${CALL_TIMEOUT_MS} ms`))
      timer = setTimeout(() => setImmediate(fail), CALL_TIMEOUT_MS)
      if (background) timer.unref()
    })
    const reply = await Promise.race([this.#run(script, keys, args), timeout]).finally(() =>
      clearTimeout(timer),
    )
    return [reply ?? []].flat().map(String)
  }
}
