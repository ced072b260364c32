import { beforeAll, describe, expect } from 'vitest'
import { startRedis } from '../support/redis.js'
import { burst, tally, test } from '../support/rig.js'

let redis: string
beforeAll(async () => {
  const server = await startRedis()
  await server.stop()
  redis = server.url
})

const ten = { limit: 10, window: '1h' }

describe('with Redis down', () => {
  test('the default lets everything through, marked and uncounted', async ({ rig }) => {
    const limiter = rig.limiter({ redis, ...ten })
    expect(await burst(limiter, 'ann', 20)).toEqual({ allowed: 20, degraded: 20 })
    const { limit, remaining, resetMs, rule } = await limiter.consume('ann')
    expect([limit, remaining, resetMs, rule]).toEqual([undefined, undefined, undefined, undefined])
  })

  test("'closed' denies, and says when to come back", async ({ rig }) => {
    const decision = await rig.limiter({ redis, ...ten, onStoreError: 'closed' }).consume('ann')
    expect(decision).toMatchObject({ allowed: false, reason: 'store-error', degraded: true })
    expect(decision.retryAfterMs).toBeGreaterThan(0)
  })

  test.for([
    ['one instance by default', undefined, 10],
    ['2 instances', 2, 5],
    ['3 instances, rounded up', 3, 4],
    ['more instances than the limit', 50, 1],
    ['instances from a function', () => 5, 2],
  ])("'local' enforces this process's share: %s", async ([, instances, allowed], { rig }) => {
    const limiter = rig.limiter({ redis, ...ten, onStoreError: 'local', instances })
    expect(await burst(limiter, 'ann', 20)).toEqual({ allowed, degraded: 20 })
    expect(await limiter.consume('ann')).toMatchObject({ reason: 'limit', limit: allowed, degraded: true })
    expect(await limiter.consume('bob')).toMatchObject({ allowed: true })
  })

  test("'local' calls a cost too costly only if it is above the whole limit", async ({ rig }) => {
    const limiter = rig.limiter({ redis, ...ten, onStoreError: 'local', instances: 2 })
    expect(await limiter.consume('ann', { cost: 6 })).toMatchObject({
      reason: 'store-error',
      retryAfterMs: 1000,
    })
    expect(await limiter.consume('ann', { cost: 11 })).toMatchObject({ reason: 'too-costly' })
  })

  test("'local' divides a bucket's burst too", async ({ rig }) => {
    const bucket = { algorithm: 'token-bucket', burst: 40, onStoreError: 'local', instances: 4 }
    expect(await burst(rig.limiter({ redis, ...ten, ...bucket }), 'ann', 50)).toEqual({
      allowed: 10,
      degraded: 50,
    })
  })

  test.for([
    ['open', 'closed', 0],
    ['open', 'local', 10],
    ['closed', 'open', 20],
    ['closed', 'local', 10],
    ['local', 'open', 20],
    ['local', 'closed', 0],
  ])("the limiter's '%s' gives way to a rule's '%s'", async ([onStoreError, own, allowed], { rig }) => {
    const limiter = rig.limiter({
      redis,
      onStoreError,
      rules: { only: { by: 'user', ...ten, onStoreError: own } },
    })
    expect(await burst(limiter, { user: 'ann' }, 20)).toEqual({ allowed, degraded: 20 })
  })

  test('each of several rules follows its own setting, and a denial charges none', async ({ rig }) => {
    const limiter = rig.limiter({
      redis,
      rules: {
        open: { by: 'user', limit: 1, window: '1h' },
        local: { by: 'user', limit: 3, window: '1h', onStoreError: 'local' },
        closed: { by: 'card', ...ten, optional: true, onStoreError: 'closed' },
      },
    })
    expect(await limiter.consume({ user: 'ann', card: '1' })).toMatchObject({ reason: 'store-error' })
    expect(await burst(limiter, { user: 'ann' }, 5)).toEqual({ allowed: 3, degraded: 5 })
  })

  test.for([
    ['a lockout', { blockFor: '15m' }],
    ['a concurrency limit', { algorithm: 'concurrency' }],
  ])('%s holds in process by default', async ([, guard], { rig }) => {
    expect(await burst(rig.limiter({ redis, ...ten, ...guard }), 'ann', 20)).toEqual({
      allowed: 10,
      degraded: 20,
    })
  })

  test('acquire holds in process by default', async ({ rig }) => {
    const limiter = rig.limiter({ redis, ...ten })
    const turns = Array.from({ length: 12 }, () => limiter.acquire('ann', { maxWait: '1s' }))
    expect(tally(await Promise.all(turns))).toEqual({ allowed: 10, degraded: 12 })
  })

  test('block and reset say that Redis was not reached, and act in process', async ({ rig }) => {
    const limiter = rig.limiter({ redis, ...ten, onStoreError: 'local' })
    expect(await limiter.block('ann', '1m')).toEqual({ degraded: true })
    expect(await limiter.consume('ann')).toMatchObject({ allowed: false, reason: 'blocked' })
    expect(await limiter.reset('ann')).toEqual({ degraded: true })
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true })
  })

  test('a bad cost is still an error', async ({ rig }) => {
    await expect(rig.limiter({ redis, ...ten }).consume('ann', { cost: -1 })).rejects.toThrow(/cost/)
  })

  test.for([
    ['local', 10],
    ['split', 5],
  ])("scope '%s' is not degraded", async ([scope, allowed], { rig }) => {
    const limiter = rig.limiter({ redis, instances: 2, rules: { only: { by: 'user', ...ten, scope } } })
    expect(await burst(limiter, { user: 'ann' }, 20)).toEqual({ allowed, degraded: 0 })
  })

  test.for([
    ['open', 20],
    ['closed', 0],
    ['local', 10],
  ])("scope 'leased' follows '%s'", async ([onStoreError, allowed], { rig }) => {
    const limiter = rig.limiter({
      redis,
      onStoreError,
      rules: { only: { by: 'user', ...ten, scope: 'leased' } },
    })
    expect(await burst(limiter, { user: 'ann' }, 20)).toEqual({ allowed, degraded: 20 })
  })

  test("scope 'leased' answers a crowd in which every cost differs", async ({ rig }) => {
    const limiter = rig.limiter({ redis, limit: 1_000_000, window: '1h', scope: 'leased' })
    const crowd = Array.from({ length: 10_000 }, (_, cost) => limiter.consume('ann', { cost }))
    expect(tally(await Promise.all(crowd))).toEqual({ allowed: 10_000, degraded: 10_000 })
  })
})
