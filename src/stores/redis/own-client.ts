import type { Cluster, Redis } from 'ioredis'
import { messageOf } from '../../base/errors.js'
import { clearTimeout, elapsedMs, setTimeout } from '../../base/timers.js'
import { isDrop } from './causes.js'
import type { Client } from './client.js'
import type { Address } from './dial.js'
import { fromIoRedis, type IoRedis } from './ioredis.js'
import { plainUrl } from './url.js'

const RETRY_MS = 200
const CONNECT_TIMEOUT_MS = 3000
/** Every limiter that shares a connection asks for a new one in an outage. One this young is new enough. */
const YOUNG_MS = 2000

const byUrl = new Map<string, OwnClient>()

/** The connection to that URL, which all who ask for it share. Each must close it once. */
export function fromUrl(text: string): Client {
  const url = plainUrl(text)
  const client = byUrl.get(url) ?? new OwnClient(url)
  byUrl.set(url, client)
  client.addUser()
  return client
}

/** One try at connecting, and the connection that came of it. */
interface Link {
  readonly redis: Redis | Cluster
  readonly client: Client
  readonly openedAt: number
  /** The server has answered on it. */
  greeted: boolean
}

/** A connection that headgate opens and keeps open. Neither its sockets nor its timers keep the process alive. */
class OwnClient implements Client {
  cluster = false
  #users = 0
  #dial: typeof import('./dial.js') | undefined
  #link: Link | undefined
  /** Why the last try failed. */
  #failure: Error | undefined
  #retry: NodeJS.Timeout | undefined
  /** The nodes of the Cluster. The one in the URL may be gone by the time that we connect again. */
  readonly #nodes = new Map<string, Address>()

  constructor(private readonly url: string) {
    import('./dial.js')
      .then((dial) => {
        this.#dial = dial
        if (this.#users > 0) this.#open()
      })
      .catch((error: Error) => {
        this.#failure = error
      })
  }

  /** A new limiter gets a fresh try, as it would with a connection of its own. */
  addUser(): void {
    this.#users++
    if (!this.#failure || !this.#dial) return
    this.#failure = undefined
    this.#open()
  }

  status(): ReturnType<Client['status']> {
    if (this.#link?.greeted && this.#link.redis.status === 'ready') return 'ready'
    return this.#failure || this.#users === 0 ? 'down' : 'connecting'
  }

  cause(): Error | undefined {
    return this.#failure ?? (this.#link && stalledHandshake(this.#link.redis))
  }

  run(
    command: 'evalsha' | 'eval',
    script: string,
    keys: string[],
    args: (string | Buffer)[],
  ): Promise<unknown> {
    return this.#link!.client.run(command, script, keys, args)
  }

  follow(key: string, argument: string): () => boolean {
    return this.#link?.client.follow(key, argument) ?? (() => false)
  }

  holdWrites(): () => void {
    return this.#link?.client.holdWrites?.() ?? (() => {})
  }

  reconnect(): void {
    const link = this.#link
    if (!link || elapsedMs() - link.openedAt < YOUNG_MS) return
    if (this.cluster && link.greeted) link.client.reconnect?.()
    else {
      this.#failure = this.cause()
      this.#open()
    }
  }

  joinCluster(): void {
    if (this.cluster || this.#users === 0) return
    this.cluster = true
    this.#open()
  }

  close(): void {
    if (--this.#users > 0) return
    byUrl.delete(this.url)
    this.#hangUp()
  }

  #hangUp(): void {
    clearTimeout(this.#retry)
    // A Cluster client that has ended would start to queue its commands again.
    if (this.#link?.redis.status !== 'end') this.#link?.redis.disconnect()
    this.#link = undefined
  }

  #open(): void {
    this.#hangUp()
    const node = this.#dial!.dialNode(this.url, { connectTimeout: CONNECT_TIMEOUT_MS })
    const redis = this.cluster ? this.#dial!.dialCluster(node, [...this.#nodes.values()]) : node
    const client = fromIoRedis(redis as unknown as IoRedis)
    const link: Link = { redis, client, openedAt: elapsedMs(), greeted: false }
    this.#link = link
    letProcessExit(node)
    redis.on('+node', (member: Redis) => {
      letProcessExit(member)
      const { host, port } = member.options
      this.#nodes.set(`${host}:${port}`, { host, port })
    })

    greet(redis, client).then(
      () => {
        if (this.#link !== link) return
        link.greeted = true
        this.#failure = undefined
        redis.once('end', () => this.#link === link && this.#open())
      },
      (error: Error) => {
        if (this.#link !== link) return
        this.#failure = error
        this.#hangUp()
        this.#retry = setTimeout(() => this.#open(), RETRY_MS).unref()
      },
    )
  }
}

function letProcessExit(node: Redis): void {
  node.on('connect', () => node.stream.unref())
}

/** Connects, and waits for a first reply: only that shows a missing password, a full server or the wrong protocol. */
async function greet(redis: Redis | Cluster, client: Client): Promise<void> {
  let said: Error | undefined
  redis.on('error', (error: Error) => {
    if (!isDrop(error)) said ??= error
  })
  try {
    await redis.connect()
    // A Cluster client has asked for the slots by now.
    if (!client.cluster) await (redis as Redis).ping()
  } catch (error) {
    if (said) throw said
    if (/NOPERM|unknown command/.test(messageOf(error))) return
    throw isDrop(error) ? new Error('the server closed the connection before its first reply') : error
  }
  // ioredis goes on in database 0 if it cannot select another, where the counts of some other app may be.
  if (said && /DB index|select/i.test(said.message)) throw said
}

/** A Redis without TLS says nothing to a client that starts a handshake. */
function stalledHandshake(redis: Redis | Cluster): Error | undefined {
  const stalled =
    'stream' in redis && redis.status === 'connecting' && redis.options.tls && redis.stream?.remotePort
  return stalled ? new Error('the server did not answer the TLS handshake') : undefined
}
