// What was changed during an outage reaches Redis, and what was lifted before one stays lifted.
import { setTimeout } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, vi } from 'vitest'
import { type RedisServer, startRedis } from '../support/redis.js'
import { burst, charged, test } from '../support/rig.js'

// These mostly wait.
vi.setConfig({ maxConcurrency: 20 })

let server: RedisServer
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

const five = { name: 'five', limit: 5, window: '1h', timeout: '2s' }
const login = { ...five, blockFor: '1d' }

/** Two servers of one app. The test can cut the first off from Redis. */
async function twoServers(rig, options) {
  const proxy = await rig.proxy(server)
  const here = rig.limiter({ ...options, redis: proxy.url })
  const there = rig.limiter({ ...options, redis: server.url })
  await here.health()
  return {
    here,
    there,
    proxy,
    async fail() {
      proxy.refuse()
      expect(await here.health()).toMatchObject({ ok: false })
    },
    /** Resolves in the very turn in which the outage ends, before any timer can run. */
    recover() {
      proxy.fix()
      return new Promise((resolve) => here.on('recovered', resolve))
    },
  }
}
const eventually = (expect, ask) => expect.poll(ask, { timeout: 5000 })

describe('during an outage', { concurrent: true }, () => {
  test.for([
    { onStoreError: 'open' },
    { onStoreError: 'closed' },
    { onStoreError: 'local' },
    { scope: 'leased' },
  ])('a block holds here, without a gap, and then everywhere, under %j', async (options, { rig, expect }) => {
    const { here, there, fail, recover } = await twoServers(rig, { ...five, ...options })
    await fail()
    expect(await here.block('mallory', '1h')).toEqual({ degraded: true })
    expect(await here.block('mallory', '1m')).toEqual({ degraded: true })
    await here.block('trudy', '1h')
    expect(await here.consume('mallory')).toMatchObject({ reason: 'blocked', degraded: true })
    await setTimeout(100)
    await recover()

    const decision = await here.consume('mallory')
    expect(decision).toMatchObject({ reason: 'blocked', degraded: false })
    expect(decision.retryAfterMs).toBeGreaterThan(3_500_000)
    expect(decision.retryAfterMs).toBeLessThan(3_600_000 - 50)
    await eventually(expect, () => there.peek('trudy')).toMatchObject({ reason: 'blocked' })
  })

  test('resets and blocks arrive as if in the order in which they were made', async ({ rig, expect }) => {
    const { here, there, fail, recover } = await twoServers(rig, five)
    for (const person of ['ann', 'bob']) await burst(here, person, 5)
    await fail()
    await Promise.all([
      here.block('ann', '1h'),
      here.reset('ann'),
      here.reset('bob'),
      here.block('bob', '1h'),
    ])
    expect(await here.consume('ann')).toMatchObject({ allowed: true, degraded: true })
    expect(await here.consume('bob')).toMatchObject({ reason: 'blocked', degraded: true })
    await recover()
    await eventually(expect, () => there.peek('bob')).toMatchObject({ reason: 'blocked' })
    expect(await there.peek('ann')).toMatchObject({ allowed: true, remaining: 5 })
  })

  test('a block that ends first does not come back', async ({ rig, expect }) => {
    const { here, fail, recover } = await twoServers(rig, five)
    await fail()
    await here.block('ann', '50ms')
    await setTimeout(60)
    expect(await here.consume('ann')).toMatchObject({ allowed: true, degraded: true })
    await recover()
    expect(await here.consume('ann')).toMatchObject({ allowed: true, degraded: false })
  })

  test('a freed slot is free afterwards, also if its first sending was lost', async ({ rig, expect }) => {
    const { here, there, proxy, recover } = await twoServers(rig, {
      ...five,
      algorithm: 'concurrency',
      timeout: '500ms',
    })
    const held = await Promise.all([1, 2, 3].map(() => here.consume('ann')))
    proxy.swallow()
    await here.settle(held[0])
    await here.settle(held[1])
    proxy.cut()
    await recover()
    await eventually(expect, () => charged(there, 'ann')).toBe(1)
  })

  test('a refund is given afterwards, but never twice', async ({ rig, expect }) => {
    const { here, there, proxy, recover } = await twoServers(rig, {
      ...five,
      limit: 100,
      algorithm: 'fixed-window',
      window: '366d',
      timeout: '500ms',
    })
    const [first, second] = [await here.consume('ann', { cost: 10 }), await here.consume('ann', { cost: 20 })]
    proxy.swallowReplies()
    await here.settle(first, 7)
    expect(await charged(there, 'ann')).toBe(27)
    await here.settle(second, 0)
    proxy.cut()
    await recover()
    expect(await charged(here, 'ann')).toBe(7)
  })

  test('a debt is charged afterwards, never twice, and crosses its threshold', async ({ rig, expect }) => {
    const { here, there, proxy, recover } = await twoServers(rig, {
      ...five,
      limit: 100,
      notifyAt: [0.8],
      timeout: '500ms',
    })
    const crossed = []
    here.on('threshold', ({ used }) => crossed.push(used))
    const [first, second] = [await here.consume('ann'), await here.consume('ann')]
    proxy.swallowReplies()
    await here.settle(first, 20)
    await here.settle(second, 70)
    expect([await charged(there, 'ann'), crossed]).toEqual([21, []])
    proxy.cut()
    await recover()
    expect([await charged(here, 'ann'), crossed]).toEqual([90, [90]])
  })

  test('close() sends what is still kept', async ({ rig, expect }) => {
    const { here, there, fail, recover } = await twoServers(rig, five)
    await fail()
    await here.block('mallory', '1h')
    await recover()
    await here.close()
    expect(await there.peek('mallory')).toMatchObject({ reason: 'blocked' })
  })
})

test('10,000 changes of a kind are kept, and they do not keep out another kind', async ({ rig }) => {
  const { here, there, fail, recover } = await twoServers(rig, five)
  for (const person of ['person-9999', 'person-10000']) await here.consume(person)
  await fail()
  for (let n = 0; n <= 10_000; n++) await here.reset(`person-${n}`)
  await here.block('mallory', '1h')
  expect(rig.warnings.slice(1)).toEqual([expect.stringContaining('10000 resets are waiting')])
  await recover()
  await eventually(expect, () => there.peek('mallory')).toMatchObject({ reason: 'blocked' })
  expect([await charged(there, 'person-9999'), await charged(there, 'person-10000')]).toEqual([0, 1])
})

describe('a lockout that this process knows of', { concurrent: true }, () => {
  async function lockedOut(rig) {
    const servers = await twoServers(rig, login)
    expect(await burst(servers.here, 'ann', 6)).toEqual({ allowed: 5, degraded: 0 })
    return servers
  }
  // Another cost, so that no remembered denial answers.
  const ask = (limiter) => limiter.consume('ann', { cost: 2 })
  const confirmed = (limiter) =>
    new Promise((resolve) => limiter.on('roundtrip', () => setImmediate(resolve)))

  test('holds in an outage, once Redis has confirmed it', async ({ rig, expect }) => {
    const { here, fail } = await lockedOut(rig)
    await confirmed(here)
    await fail()
    expect(await ask(here)).toMatchObject({ reason: 'blocked', degraded: true })
  })

  test.for([
    ['the client has been here since', (here) => here.peek('ann')],
    ['the client has not been here since', confirmed],
  ])('does not come back after a reset elsewhere, if %s', async ([, meanwhile], { rig, expect }) => {
    const { here, there, fail } = await lockedOut(rig)
    await there.reset('ann')
    await meanwhile(here)
    await fail()
    expect(await ask(here)).toMatchObject({ allowed: true, degraded: true })
  })

  test.for([
    ['holds', false],
    ['does not come back after a reset elsewhere', true],
  ])('from a block, under the default onStoreError, %s for acquire', async ([, isReset], { rig, expect }) => {
    const { here, there, fail } = await twoServers(rig, five)
    expect(await here.block('ann', '1h')).toEqual({ degraded: false })
    if (isReset) await there.reset('ann')
    await confirmed(here)
    await fail()
    expect(await here.acquire('ann', { maxWait: '0s' })).toMatchObject({ allowed: isReset, degraded: true })
  })

  test('does not come back through a denial that was on its way at the reset', async ({ rig, expect }) => {
    const { here, fail } = await lockedOut(rig)
    const [denial] = await Promise.all([here.consume('ann', { cost: 3 }), here.reset('ann')])
    expect(denial.reason).toBe('blocked')
    await fail()
    expect(await ask(here)).toMatchObject({ allowed: true, degraded: true })
  })

  test('gives way to a shorter one that has replaced it', async ({ rig, expect }) => {
    const { here, there, fail } = await lockedOut(rig)
    await there.reset('ann')
    await there.block('ann', '1m')
    await here.peek('ann')
    await fail()
    const { reason, retryAfterMs } = await ask(here)
    expect(reason).toBe('blocked')
    expect(retryAfterMs).toBeLessThanOrEqual(60_000)
  })
})
