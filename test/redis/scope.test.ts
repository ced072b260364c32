import { setImmediate, setTimeout } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { type RedisServer, startRedis } from '../support/redis.js'
import { burst, charged, tally, test } from '../support/rig.js'

let server: RedisServer
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

/** Limiters that stand for the same app in several processes. Each counts its round trips. */
const processes = (rig, count, options) =>
  Array.from({ length: count }, () => {
    const limiter = rig.limiter({ redis: server.url, timeout: '2s', ...options })
    limiter.roundTrips = 0
    return limiter.on('roundtrip', () => limiter.roundTrips++)
  })

const only = (rule) => ({ rules: { only: { by: 'user', window: '366d', ...rule } } })
const ann = { user: 'ann' }

test.for([
  ['shared', [10, 0]],
  ['local', [10, 10]],
  ['split', [4, 4]],
])(
  "of a limit of 10 among 3 instances, scope '%s' gives two of them %j",
  async ([scope, shares], { rig }) => {
    const outcomes = []
    for (const limiter of processes(rig, 2, { instances: 3, ...only({ limit: 10, scope }) })) {
      outcomes.push(await burst(limiter, ann, 20))
      expect(limiter.roundTrips > 0).toBe(scope === 'shared')
    }
    expect(outcomes).toEqual(shares.map((allowed) => ({ allowed, degraded: 0 })))
  },
)

test("scope 'split' follows `instances` as it changes", async ({ rig }) => {
  let instances = 5
  const [limiter] = processes(rig, 1, { instances: () => instances, ...only({ limit: 10, scope: 'split' }) })
  expect(await burst(limiter, ann, 10)).toEqual({ allowed: 2, degraded: 0 })
  instances = 2
  expect(await burst(limiter, ann, 10)).toEqual({ allowed: 3, degraded: 0 })
})

describe('a local rule beside a shared one', () => {
  const rules = {
    shield: { by: 'ip', limit: 3, window: '1h', scope: 'local' },
    quota: { by: 'user', limit: 5, window: '1h' },
  }

  test('stops a flood before it reaches Redis', async ({ rig }) => {
    const [limiter] = processes(rig, 1, { rules })
    await burst(limiter, { ip: '10.0.0.1', user: 'ann' }, 3)
    const before = limiter.roundTrips
    expect(await burst(limiter, { ip: '10.0.0.1', user: 'bob' }, 500)).toEqual({ allowed: 0, degraded: 0 })
    expect(limiter.roundTrips).toBe(before)
  })

  test('is not charged when the shared one denies', async ({ rig }) => {
    const [limiter] = processes(rig, 1, { rules })
    await limiter.consume({ ip: '10.0.0.1', user: 'ann' }, { cost: 3 })
    expect(await limiter.consume({ ip: '10.0.0.2', user: 'ann' }, { cost: 3 })).toMatchObject({
      rule: 'quota',
    })
    expect(await burst(limiter, { ip: '10.0.0.2', user: 'bob' }, 5)).toEqual({ allowed: 3, degraded: 0 })
  })
})

describe("scope 'leased'", () => {
  const leased = (rule) => only({ scope: 'leased', ...rule })
  const algorithms = [
    'rolling-window',
    'fixed-window',
    'sliding-log',
    'sliding-counter',
    'token-bucket',
    'gcra',
  ]

  test.for(algorithms)(
    'gives four overloaded processes exactly the limit of a %s',
    async (algorithm, { rig }) => {
      const limiters = processes(rig, 4, leased({ limit: 1000, algorithm }))
      const outcomes = await Promise.all(limiters.map((limiter) => burst(limiter, ann, 2000)))
      expect(outcomes.map(({ degraded }) => degraded)).toEqual([0, 0, 0, 0])
      expect(outcomes.reduce((sum, { allowed }) => sum + allowed, 0)).toBe(1000)
    },
  )

  test('makes under one round trip per 100 decisions on a hot key', async ({ rig }) => {
    const [limiter] = processes(rig, 1, leased({ limit: 1_000_000 }))
    const decisions = []
    while (decisions.length < 10_000) decisions.push(await limiter.consume(ann))
    expect(tally(decisions)).toEqual({ allowed: 10_000, degraded: 0 })
    expect(limiter.roundTrips).toBeLessThan(100)
  })

  test.concurrent.for(algorithms)(
    'returns what it did not spend of a %s',
    async (algorithm, { rig, expect }) => {
      const [holder, other] = processes(rig, 2, leased({ limit: 10_000, algorithm }))
      for (let request = 0; request < 100; request++) await holder.consume(ann)
      await expect.poll(() => charged(other, ann), { timeout: 5000 }).toBe(100)
    },
  )

  test('returns what it did not spend on close', async ({ rig }) => {
    const [holder, other] = processes(rig, 2, leased({ limit: 10_000 }))
    for (let request = 0; request < 100; request++) await holder.consume(ann)
    await holder.close()
    expect(await charged(other, ann)).toBe(100)
  })

  test('fits mixed costs to the last unit', async ({ rig }) => {
    const [limiter] = processes(rig, 1, leased({ limit: 100 }))
    const decisions = await Promise.all(
      [60, 50, 30, 101, 11, 10, 1].map((cost) => limiter.consume(ann, { cost })),
    )
    expect(decisions.map(({ reason }) => reason)).toEqual([
      undefined,
      'limit',
      undefined,
      'too-costly',
      'limit',
      undefined,
      'limit',
    ])
  })

  test('denies many different costs without a round trip each', async ({ rig }) => {
    const [limiter] = processes(rig, 1, leased({ limit: 1000 }))
    await limiter.consume(ann, { cost: 1000 })
    let roundTrips = 0
    limiter.on('roundtrip', () => roundTrips++)
    const decisions = await Promise.all(
      Array.from({ length: 100 }, (_, i) => limiter.consume(ann, { cost: i + 1 })),
    )
    expect(new Set(decisions.map(({ reason }) => reason))).toEqual(new Set(['limit']))
    expect(roundTrips).toBeLessThan(10)
  })

  test('takes back the charge when another rule denies', async ({ rig }) => {
    const rules = { ...leased({ limit: 1000 }).rules, strict: { by: 'ip', limit: 5, window: '1h' } }
    const [limiter, other] = processes(rig, 2, { rules })
    expect(await burst(limiter, { ...ann, ip: '10.0.0.1' }, 50)).toEqual({ allowed: 5, degraded: 0 })
    await limiter.close()
    expect((await other.peek({ ...ann, ip: '10.0.0.2' })).rules[0].remaining).toBe(995)
  })

  test('spends nothing that it holds once the key is blocked', async ({ rig }) => {
    const [holder, other] = processes(rig, 2, leased({ limit: 10_000 }))
    for (let request = 0; request < 100; request++) await holder.consume(ann)
    await other.block(ann, '1m')
    await setTimeout(510)
    expect(await holder.consume(ann)).toMatchObject({ reason: 'blocked', degraded: false })
  })

  test('never passes the limit in any stretch of a rolling window, edges included', async ({ rig }) => {
    const [limit, windowMs] = [200, 300]
    const admitted = []
    const endsAt = Date.now() + 4 * windowMs
    const hammer = async (limiter) => {
      while (Date.now() < endsAt) {
        const askedAt = Date.now()
        const { allowed, degraded } = await limiter.consume(ann)
        if (allowed) admitted.push({ askedAt, answeredAt: Date.now(), degraded })
        await setImmediate()
      }
    }
    await Promise.all(processes(rig, 4, leased({ limit, window: `${windowMs}ms` })).map(hammer))
    const inWindowFrom = ({ askedAt: start }) =>
      admitted.filter(({ askedAt, answeredAt }) => askedAt >= start && answeredAt < start + windowMs).length
    expect(tally(admitted).degraded).toBe(0)
    expect(admitted.length).toBeGreaterThan(limit)
    expect(Math.max(...admitted.map(inWindowFrom))).toBeLessThanOrEqual(limit)
  })
})
