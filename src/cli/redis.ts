import { Cluster, Redis } from 'ioredis'
import { fields, validate } from '../base/validation.js'
import { DEFAULT_PREFIX, redisFields } from '../limiter/options.js'
import { explain } from '../stores/redis/causes.js'
import { Connection } from '../stores/redis/connection.js'
import { asUsage, type Flags, UsageError } from './arguments.js'

export const TIMEOUT_MS = 2000

export interface Session {
  readonly redis: Redis | Cluster
  readonly connection: Connection
  readonly prefix: string
}

/** Connects once, with no retries, and closes when `work` is done. */
export async function withRedis<T>(flags: Flags, work: (session: Session) => Promise<T>): Promise<T> {
  const { redis: url = process.env.REDIS_URL, prefix = DEFAULT_PREFIX } = flags
  if (!url) throw new UsageError('say where Redis is, with --redis or REDIS_URL')
  asUsage(() => validate(fields(redisFields), { redis: url, prefix }, 'the options'))

  const node = new Redis(url, {
    lazyConnect: true,
    retryStrategy: null,
    enableReadyCheck: false,
    connectTimeout: TIMEOUT_MS,
    commandTimeout: TIMEOUT_MS,
    disconnectTimeout: 0,
  })
  let redis: Redis | Cluster = node
  try {
    await connect(node)
    // Allowed whatever the ACL says.
    const hello = await node.call('HELLO')
    if (/"mode"[:,]"cluster"/.test(JSON.stringify(hello))) {
      const { host, port, username, password, tls } = node.options
      const redisOptions = { username, password, tls, commandTimeout: TIMEOUT_MS, disconnectTimeout: 0 }
      redis = new Cluster([{ host, port }], { lazyConnect: true, clusterRetryStrategy: null, redisOptions })
      await connect(redis)
    }
  } catch (cause) {
    node.disconnect()
    redis.disconnect()
    throw new Error(`cannot reach Redis: ${explain(cause)}`, { cause })
  }
  try {
    return await work({ redis, connection: new Connection(redis), prefix })
  } finally {
    node.disconnect()
    redis.disconnect()
  }
}

/** `connect` itself only says that the connection closed; the cause comes as an event. */
function connect(redis: Redis | Cluster): Promise<unknown> {
  return new Promise((resolve, reject) => {
    redis.on('error', reject)
    redis.connect().then(resolve, reject)
  })
}
