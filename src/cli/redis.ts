import type { Cluster, Redis } from 'ioredis'
import { messageOf } from '../base/errors.js'
import { fields, validate } from '../base/validation.js'
import { explain, isDrop, withoutSecrets } from '../stores/redis/causes.js'
import { Connection } from '../stores/redis/connection.js'
import { dialCluster, dialNode } from '../stores/redis/dial.js'
import { DEFAULT_PREFIX, redisFields } from '../stores/redis/options.js'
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

  const node = dialNode(url, { connectTimeout: TIMEOUT_MS, commandTimeout: TIMEOUT_MS })
  let redis: Redis | Cluster = node
  try {
    await connect(node)
    if (await hasOtherNodes(node)) {
      redis = dialCluster(node)
      await connect(redis)
    }
  } catch (error) {
    const cause = withoutSecrets(error)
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

/** A server that owns every slot needs no Cluster client, and may not know its own address. */
async function hasOtherNodes(node: Redis): Promise<boolean> {
  try {
    const ranges = await node.cluster('SLOTS')
    return new Set(ranges.map(([, , master]) => master?.[2])).size > 1
  } catch (error) {
    if (isDrop(error)) {
      // Twemproxy hangs up on a command that it does not know.
      await connect(node)
      await node.ping()
    } else if (!/^(ERR(?! max number)|NOPERM)/.test(messageOf(error))) throw error
    return false
  }
}

/** `connect` itself only says that the connection closed; the cause comes as an event. */
function connect(redis: Redis | Cluster): Promise<unknown> {
  return new Promise((resolve, reject) => {
    redis.on('error', reject)
    redis.connect().then(resolve, reject)
  })
}
