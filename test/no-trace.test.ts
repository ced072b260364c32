// A denied request leaves no trace, wherever its rules are decided.
import * as fc from 'fast-check'
import { Cluster } from 'ioredis'
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { startCluster } from './support/redis.js'
import { passes, RATE_ALGORITHMS, tellTheTime, useStores } from './support/stores.js'

const world = useStores()
const runs = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 30) }

let cluster, onCluster
beforeAll(async () => {
  cluster = await startCluster()
  onCluster = new Cluster(cluster.nodes.map(({ host, port }) => ({ host, port })))
  await onCluster.ping()
  tellTheTime(onCluster, world)
})
afterAll(() => {
  onCluster.disconnect()
  return cluster.stop()
})
// Timers would renew slots and end leases at moments of their own.
beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'] }))
afterEach(() => vi.useRealTimers())

const rule = fc
  .tuple(
    fc.constantFrom(...RATE_ALGORITHMS),
    fc.integer({ min: 2, max: 12 }),
    fc.constantFrom({}, {}, { blockFor: ['2s', '9s'] }, { blockFor: '3s', count: 'failures' }),
  )
  .map(([algorithm, limit, lockout]) => ({ algorithm, limit, window: '10s', ...lockout }))
const WHO = { user: ['ann', 'bob', 'cy'], tenant: ['acme', 'zenith'], device: ['phone', 'laptop'] }
const subject = fc.record(
  Object.fromEntries(Object.entries(WHO).map(([by, names]) => [by, fc.constantFrom(...names)])),
)
const step = fc.record({
  subject,
  cost: fc.constantFrom(1, 1, 1, 2, 5),
  gapMs: fc.constantFrom(0, 0, 100, 1100, 4000),
})

test('the same traffic ends in the same state on one Redis, on Cluster and with mixed scopes', async () => {
  let denials = 0
  const steps = fc.array(step, { minLength: 30, maxLength: 40 })
  const property = fc.property(fc.tuple(rule, rule, rule), steps, async ([user, tenant, device], traffic) => {
    const policyWith = (scope) => ({
      rules: {
        user: { ...user, by: 'user' },
        tenant: { ...tenant, by: 'tenant' },
        device: { ...device, by: 'device', scope },
      },
    })
    // A local rule that denies keeps the request from Redis, so there it can start no lockout.
    const scope = user.blockFor || tenant.blockFor ? 'shared' : 'local'
    const policies = [policyWith('shared'), policyWith('shared'), policyWith(scope), policyWith(scope)]
    const limiters = policies.map((policy, i) =>
      world.limiter('redis', { ...policy, ...(i % 2 && { redis: onCluster }) }),
    )
    vi.spyOn(Date, 'now').mockImplementation(() => world.now)

    for (const { subject, cost, gapMs } of traffic) {
      world.advance(gapMs)
      const decisions = await Promise.all(limiters.map((limiter) => limiter.consume(subject, { cost })))
      expect(decisions.map(({ allowed }) => allowed)).toEqual(Array(4).fill(decisions[0].allowed))
      if (!decisions[0].allowed) denials++
      // New counters, so that no remembered denial answers in place of the stores.
      for (const [i, limiter] of limiters.entries()) limiter.setPolicy(policies[i])
    }
    for (const rule of Object.keys(WHO)) {
      for (const [i, limiter] of limiters.entries())
        limiter.setPolicy({ rules: { [rule]: policies[i].rules[rule] } })
      for (const name of WHO[rule]) {
        const [expected, ...others] = await Promise.all(
          limiters.map((limiter) => limiter.peek({ [rule]: name })),
        )
        expect(others).toEqual([expected, expected, expected])
      }
    }
    await Promise.all(limiters.map((limiter) => limiter.close()))
  })
  await fc.assert(property, { ...runs, endOnFailure: true })
  expect(denials).toBeGreaterThan(100)
})

describe.each([
  ['on Cluster', () => ({ redis: onCluster }), {}],
  ['on Cluster, with a lockout of its own', () => ({ redis: onCluster }), { blockFor: '1m' }],
  [
    'on Cluster, with a queue of its own',
    () => ({ redis: onCluster }),
    { algorithm: 'leaky-bucket', burst: 4, window: '1s' },
  ],
  ['under a lease', () => ({}), { scope: 'leased' }],
  ['in process', () => ({}), { scope: 'local' }],
  ['in process, with a lockout of its own', () => ({}), { scope: 'local', blockFor: '1m' }],
])("a user's rule %s", (_, where, own) => {
  const perUser = { by: 'user', limit: 5, window: '1m', ...own }

  test.each([
    { blockFor: '1h' },
    { blockFor: '1h', count: 'failures' },
    { algorithm: 'leaky-bucket', window: '10s' },
  ])('denies a burst without touching a tenant with %j', async (effect) => {
    const perTenant = { by: 'tenant', limit: 100, window: '1m', ...effect }
    for (const rules of [
      { perUser, perTenant },
      { perTenant, perUser },
    ]) {
      const limiter = world.limiter('redis', { ...where(), rules })
      expect(await passes(limiter, 300, { user: 'ann', tenant: 'acme' })).toBe(5)
      const { allowed, rules: results } = await limiter.peek({ user: 'bob', tenant: 'acme' })
      expect(allowed).toBe(true)
      expect(results.find(({ rule }) => rule === 'perTenant').remaining).toBe(effect.algorithm ? 96 : 95)
    }
  })
})

test('on Cluster, a burst over two rules with lockouts locks out the one that it overran', async () => {
  const rule = (by, limit) => ({ by, limit, window: '1m', blockFor: '1h' })
  const limiter = world.limiter('redis', {
    redis: onCluster,
    rules: { tenant: rule('tenant', 100), user: rule('user', 5) },
  })
  await passes(limiter, 300, { user: 'ann', tenant: 'acme' })
  const { rules } = await limiter.peek({ user: 'ann', tenant: 'acme' })
  expect(rules.map(({ retryAfterMs }) => retryAfterMs)).toEqual([undefined, 3_600_000])
})

test('on Cluster, close lets spread requests finish', async () => {
  const rules = {
    user: { by: 'user', limit: 5, window: '1m' },
    tenant: { by: 'tenant', limit: 50, window: '1m', blockFor: '1h' },
  }
  const limiter = world.limiter('redis', { redis: onCluster, rules })
  const decisions = Promise.all(
    Array.from({ length: 20 }, () => limiter.consume({ user: 'ann', tenant: 'acme' })),
  )
  await limiter.close()
  expect((await decisions).filter(({ allowed, degraded }) => allowed || degraded)).toHaveLength(5)
})
