import { digest } from '../base/digest.js'
import { invalid } from '../base/errors.js'
import { fields, validate } from '../base/validation.js'
import { compileAlone } from '../policy/alone.js'
import type { Policy } from '../policy/policy.js'
import { explain } from '../stores/redis/causes.js'
import { Connection, type RedisClient } from '../stores/redis/connection.js'
import { policyKey } from '../stores/redis/keys.js'
import { POLICY_READ, POLICY_RESTORE, POLICY_WRITE } from '../stores/redis/lua.generated.js'
import { DEFAULT_PREFIX, redisFields } from '../stores/redis/options.js'
import { requireSize } from './document.js'

export interface Published {
  readonly digest: string
  readonly version: number
  /** JSON. Undefined if the caller has this digest already. */
  readonly document: string | undefined
}

/** Undefined when no policy is published. */
export async function readPublished(
  connection: Connection,
  prefix: string,
  known = '',
  background = false,
): Promise<Published | undefined> {
  const [found, version, document] = await connection.call(POLICY_READ, [policyKey(prefix)], [known], {
    background,
  })
  return found === undefined ? undefined : { digest: found, version: Number(version), document }
}

/** Puts back a policy that Redis has lost, and tells whether it did. One that was published since stays. */
export async function restorePublished(
  connection: Connection,
  prefix: string,
  { digest, document, version }: Published,
): Promise<boolean> {
  const args = [digest, document!, String(version)]
  return (await connection.call(POLICY_RESTORE, [policyKey(prefix)], args, { background: true })).length > 0
}

/**
 * Checks a policy and stores it in Redis, where every limiter with `policy: fromRedis()` and the same
 * prefix finds it within a second. Resolves with its version.
 * @example await publishPolicy(redis, { rules: { perIp: { limit: 300, window: '1m' } } })
 */
export async function publishPolicy(
  redis: string | RedisClient,
  policy: Policy,
  options: { prefix?: string } = {},
): Promise<number> {
  validate(fields(redisFields, ['redis']), { ...options, redis }, 'the options')
  compileAlone(policy)
  const document = JSON.stringify(policy, (key, value: unknown) => {
    if (typeof value === 'function') throw invalid(key, value, 'a published policy is plain data')
    return value
  })
  requireSize(Buffer.byteLength(document))

  const connection = new Connection(redis)
  try {
    const key = policyKey(options.prefix ?? DEFAULT_PREFIX)
    const [version] = await connection.call(POLICY_WRITE, [key], [digest(document), document])
    return Number(version)
  } catch (cause) {
    throw new Error(`headgate: could not publish the policy: ${explain(cause)}`, { cause })
  } finally {
    connection.client.close()
  }
}
