// Redis is up, and says no.

import { describe, expect, vi } from 'vitest'
import { fromRedis, publishPolicy } from '../../src/policy.js'
import { documentedAcl } from '../support/acl.js'
import { clientNamed, singleClients } from '../support/clients.js'
import { burst, charged, tally, test } from '../support/rig.js'
import { until } from '../support/until.js'

const roomy = { limit: 1_000_000, window: '1h', timeout: '2s' }
const app = { username: 'app', password: 'hunter2' }
const acl = (...rules) => ['ACL', 'SETUSER', 'app', ...rules]
const everything = acl('on', '>hunter2', '~*', '+@all')

const refusals = [
  {
    fault: 'out of memory',
    cause: ['CONFIG', 'SET', 'maxmemory', 1],
    fix: ['CONFIG', 'SET', 'maxmemory', 0],
    line: /OOM.*maxmemory/,
  },
  {
    fault: 'a read-only replica',
    cause: async (rig) => ['REPLICAOF', '127.0.0.1', (await rig.redis(['--requirepass', 'no-sync'])).port],
    fix: ['REPLICAOF', 'NO', 'ONE'],
    line: /READONLY.*(master|primary)/,
  },
  {
    fault: 'a bad password',
    cause: acl('resetpass', '>other'),
    fix: everything,
    line: /WRONGPASS.*password/,
  },
  {
    fault: 'an ACL without scripting',
    cause: acl('-@scripting'),
    fix: everything,
    line: /NOPERM.*\+@scripting/,
  },
  {
    fault: 'an ACL without the keys',
    cause: acl('resetkeys', '~other:*'),
    fix: everything,
    line: /NOPERM.*ACL/,
  },
]

// These mostly wait.
vi.setConfig({ maxConcurrency: 8 })

describe.for(refusals)('$fault', { concurrent: true }, ({ cause, fix, line }) => {
  test.for(singleClients)('with $name: onStoreError, and one line', async (kind, { rig }) => {
    const server = await rig.redis()
    await server.call(...everything)
    await server.call(...(typeof cause === 'function' ? await cause(rig) : cause))
    const { redis } = rig.open(kind, server, app)
    const limiter = rig.limiter({ redis, ...roomy, onStoreError: 'closed' })
    const traffic = rig.traffic(limiter)
    const refused = await traffic.next(60)
    expect(new Set(refused.map(({ reason }) => reason))).toEqual(new Set(['store-error']))

    await server.call(...fix)
    await traffic.untilHealthy()
    const samples = await traffic.stop()
    expect(await charged(limiter, 'steady')).toBe(samples.filter(({ allowed }) => allowed).length)
    expect(rig.warnings).toEqual([expect.stringMatching(line)])
    expect(rig.warnings[0]).not.toContain(app.password)
    expect(rig.notices).toHaveLength(1)
  })
})

test('an outage that only some commands meet is still one line', async ({ rig }) => {
  const server = await rig.redis()
  await server.call(...everything, '-zadd')
  const { redis } = rig.open(clientNamed('ioredis 6'), server, app)
  const traffic = rig.traffic(rig.limiter({ redis, ...roomy, algorithm: 'sliding-log' }))
  expect(tally(await traffic.next(80))).toEqual({ allowed: 80, degraded: 80 })
  expect([rig.warnings, rig.notices]).toEqual([[expect.stringContaining('ACL')], []])
})

test('a sliding log does not write past maxmemory', async ({ rig }) => {
  const server = await rig.redis()
  const limiter = rig.limiter({ redis: server.url, ...roomy, algorithm: 'sliding-log' })
  await limiter.consume('ann')
  await server.call('CONFIG', 'SET', 'maxmemory', 1)
  expect(await burst(limiter, 'ann', 10)).toEqual({ allowed: 10, degraded: 10 })
})

describe.concurrent('the ACL in docs/operations.md', () => {
  const [single, cluster] = documentedAcl
  const login = { username: 'headgate', password: 'secret' }

  async function useEveryFeature(rig, redis) {
    const algorithms = [
      'rolling-window',
      'fixed-window',
      'sliding-log',
      'sliding-counter',
      'gcra',
      'concurrency',
    ]
    for (const algorithm of algorithms) {
      const limiter = rig.limiter({ redis, prefix: 'hg', ...roomy, algorithm, limit: 2 })
      await limiter.settle(await limiter.consume('ann'), 0)
      expect(await burst(limiter, 'ann', 3)).toEqual({ allowed: 2, degraded: 0 })
      expect(await limiter.block('ann', '1m')).toEqual({ degraded: false })
      expect(await limiter.reset('ann')).toEqual({ degraded: false })
      expect(await limiter.top()).toMatchObject([{ key: 'ann' }])
    }
    await publishPolicy(redis, { rules: { published: { by: 'global', limit: 7, window: '1m' } } })
    const follower = rig.limiter({ redis, prefix: 'hg', timeout: '2s', policy: fromRedis() })
    await until(async () => (await follower.peek('ann')).limit === 7)
    await follower.close()
    expect(rig.warnings).toEqual([])
  }

  test.for(singleClients)('is enough for $name', async (kind, { rig }) => {
    const server = await rig.redis()
    await server.call(...single)
    await useEveryFeature(rig, rig.open(kind, server, login).redis)
  })

  test('is enough for Cluster', async ({ rig }) => {
    const target = await rig.cluster()
    for (const node of target.nodes) for (const line of [single, cluster]) await node.call(...line)
    await useEveryFeature(
      rig,
      rig.open(clientNamed('ioredis 6 Cluster'), target, { redisOptions: login }).redis,
    )
    for (const node of target.nodes) await node.call('FLUSHALL')
    await useEveryFeature(rig, rig.open(clientNamed('node-redis Cluster'), target, { defaults: login }).redis)
  })
})
