// The limiter's options, which are the same on both frameworks.
//   REDIS_URL     count in this Redis, not in process
//   POLICY_FILE   follow this file, not policy.yaml
//   POLICY=redis  follow what `headgate policy push` published, not a file
import { fromFile, fromRedis } from 'headgate/policy'

const { REDIS_URL, POLICY, POLICY_FILE } = process.env

export const limits = {
  redis: REDIS_URL || false,
  policy: POLICY === 'redis' ? fromRedis() : fromFile(POLICY_FILE || new URL('policy.yaml', import.meta.url)),
  identify: {
    user: (req) => req.user?.id,
    tenant: (req) => req.user?.tenant,
    plan: (req) => req.user?.plan,
  },
}
