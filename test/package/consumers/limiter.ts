import { createLimiter, type Decision, type Policy } from 'headgate'
import { fetchWithBackoff } from 'headgate/client'
import { instrument } from 'headgate/metrics'
import { publishPolicy } from 'headgate/policy'
import { Cluster, Redis } from 'ioredis'
import { Cluster as Cluster5, Redis as Redis5 } from 'ioredis5'
import { createClient, createCluster } from 'redis'

const policy: Policy = {
  rules: { api: { by: 'user', limit: 5, window: '1s', algorithm: 'gcra' } },
}

createLimiter({ redis: new Redis() })
createLimiter({ redis: new Cluster([]) })
createLimiter({ redis: new Redis5() })
createLimiter({ redis: new Cluster5([]) })
createLimiter({ redis: createClient() })
createLimiter({ redis: createCluster({ rootNodes: [] }) })
export const version: Promise<number> = publishPolicy(createClient(), policy)

const limiter = createLimiter({ redis: 'redis://localhost', ...policy })
export const decision: Promise<Decision> = limiter.consume({ user: 'alice' }, { cost: 2 })
export const stop: () => void = instrument(limiter.on('degraded', (error) => error.message))
export const response: Promise<Response> = fetchWithBackoff('/reports', { retry: { maxWait: '5s' } })

// @ts-expect-error
createLimiter({ redis: { host: 'localhost' } })
// @ts-expect-error
createLimiter({ redis: createClient().connect() })
// @ts-expect-error
createLimiter({ algorithm: 'magic' })
// @ts-expect-error
limiter.on('decision', (decision) => decision.left)
