import { randomUUID } from 'node:crypto'
import { describe, expect, test, vi } from 'vitest'
import { passes, STORES, useStores } from './support/stores.js'

const world = useStores()
const SECRET = 'demo_0123456789abcdefghij'
const MASKED = 'demo…ghij#B7WNenV85igAo8dZ'

/** The names and contents of all keys under a prefix, as text. */
async function everythingUnder(prefix) {
  const { redis } = world
  const read = {
    string: (key) => redis.get(key),
    hash: (key) => redis.hgetall(key),
    zset: (key) => redis.zrange(key, '0', '-1'),
  }
  const keys = await redis.keys(`${prefix}:*`)
  return JSON.stringify(
    await Promise.all(keys.map(async (key) => [key, await read[await redis.type(key)](key)])),
  )
}

describe('a value of 20 characters or more', () => {
  test.each([
    ['a string subject', {}, SECRET, MASKED],
    ['an attribute', { by: 'apiKey' }, { apiKey: SECRET }, MASKED],
    ['a function', { by: ({ token }) => token }, { token: SECRET }, MASKED],
    ['a part', { by: ['apiKey', 'ip'] }, { apiKey: SECRET, ip: '192.0.2.1' }, `${MASKED}|192.0.2.1`],
    ['the key of a log', { algorithm: 'sliding-log' }, SECRET, MASKED],
  ])('never reaches Redis as %s, and is shown masked', async (_, options, subject, key) => {
    const prefix = randomUUID()
    const limiter = world.limiter('redis', { prefix, name: 'api', limit: 1, blockFor: '1h', ...options })
    expect(await passes(limiter, 3, subject)).toBe(1)
    expect(await limiter.top()).toMatchObject([{ key, rejections: 2 }])
    expect(await everythingUnder(prefix)).not.toContain(SECRET.slice(4, -4))
  })

  test.each(STORES)('on %s, built-in attributes and shorter values are shown whole', async (store) => {
    const subject = {
      ip: '2001:db8:1234:5678::1',
      endpoint: 'GET /reports/:id/pages',
      user: '|b45678901234567890',
    }
    const limiter = world.limiter(store, { by: ['ip', 'endpoint', 'user'], limit: 0 })
    await limiter.consume(subject)
    expect((await limiter.top())[0].key).toBe(
      '2001:db8:1234:5678::|GET /reports/:id/pages|%007cb45678901234567890',
    )
  })

  test('is masked from exactly 20 characters on', async () => {
    const limiter = world.limiter('memory', { limit: 0 })
    await limiter.consume('a2345678901234567890')
    expect((await limiter.top())[0].key).toMatch(/^a234…7890#[\w-]{16}$/)
  })

  test('is shown whole under `reveal`, which keeps the counts', async () => {
    const options = { prefix: randomUUID(), name: 'api', by: 'tenant', limit: 3 }
    expect(await passes(world.limiter('redis', options), 2, { tenant: SECRET })).toBe(2)
    const revealing = world.limiter('redis', { ...options, reveal: ['tenant'] })
    expect(await passes(revealing, 2, { tenant: SECRET })).toBe(1)
    expect((await revealing.top())[0].key).toBe(SECRET)
  })
})

describe('a full rolling window', () => {
  // With its key and Redis's own overhead, a value of up to 156 bytes takes under 300.
  test.each([
    [60, 60_000, 60, 1],
    [60, 3_600_000, 60, 1],
    [60, 60_000, 30, 2],
    [1000, 60_000, 300, 3],
    [1_000_000, 86_400_000, 120, 8000],
  ])('with a limit of %i in %i ms takes at most 156 bytes', async (limit, windowMs, requests, cost) => {
    const prefix = randomUUID()
    const limiter = world.limiter('redis', { prefix, limit, window: `${windowMs}ms` })
    for (let i = 0; i < 1.5 * requests; i++) {
      expect((await limiter.consume('busy', { cost })).allowed).toBe(true)
      world.advance(windowMs / requests)
    }
    const [key] = await world.redis.keys(`${prefix}:*=busy`)
    expect(await world.redis.strlen(key)).toBeLessThanOrEqual(156)
  })

  test.each(STORES)('on %s, frees each of 60 units at its own millisecond', async (store) => {
    const limiter = world.limiter(store, { limit: 60, window: '1d' })
    const times = Array.from({ length: 60 }, (_, i) => i ** 4 * 7 + i)
    for (const ms of times) {
      world.at(ms)
      await limiter.consume('a')
    }
    const waits = await Promise.all(times.map((_, i) => limiter.peek('a', { cost: i + 1 })))
    expect(waits.map(({ retryAfterMs }) => retryAfterMs + times[59] - 86_400_000)).toEqual(times)
  })
})

describe.each(STORES)('on %s', (store) => {
  const policy = (rule) => ({ rules: { api: { limit: 2, window: '1m', ...rule } } })

  test.each([{ window: '1h' }, { algorithm: 'gcra' }, { algorithm: 'sliding-log', window: '1s' }])(
    'a ban outlasts a change to %j',
    async (change) => {
      const limiter = world.limiter(store, policy())
      await limiter.block('mallory', '30d')
      limiter.setPolicy(policy(change))
      expect(await limiter.consume('mallory')).toMatchObject({
        reason: 'blocked',
        retryAfterMs: 30 * 86_400_000,
      })
      await limiter.reset('mallory')
      expect((await limiter.consume('mallory')).allowed).toBe(true)
    },
  )

  test('so does the escalation of lockouts', async () => {
    const blockFor = ['1m', '1h']
    const limiter = world.limiter(store, policy({ blockFor }))
    await passes(limiter, 3)
    world.advance(60_000)
    limiter.setPolicy(policy({ blockFor, algorithm: 'fixed-window', window: '10m' }))
    await passes(limiter, 2)
    expect((await limiter.consume('a')).retryAfterMs).toBe(3_600_000)
  })

  test.each(['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter', 'token-bucket'])(
    'under %s, a refund from before a reset comes off nothing',
    async (algorithm) => {
      const limiter = world.limiter(store, policy({ algorithm, limit: 10 }))
      const before = await limiter.consume('a', { cost: 6 })
      await limiter.reset('a')
      const since = await limiter.consume('a', { cost: 10 })
      await limiter.settle(before, 0)
      expect((await limiter.peek('a')).remaining).toBe(0)
      await limiter.settle(since, 7)
      expect((await limiter.peek('a')).remaining).toBe(3)
    },
  )
})

test('a server that reads no locks obeys a ban that another makes, and stops reading them once it is over', async () => {
  const options = { prefix: randomUUID(), name: 'api', limit: 100 }
  const [busy, other] = [1, 2].map(() => world.limiter('redis', options))
  const sendCommand = vi.spyOn(world.redis, 'sendCommand')
  const readsLock = async () => {
    for (let i = 0; i < 3; i++) await busy.consume('alice')
    const [{ args }] = sendCommand.mock.calls.findLast(([command]) => /=alice/.test(command.args))
    return args.some((key) => /!alice$/.test(key))
  }
  expect(await readsLock()).toBe(false)
  await other.block('mallory', '10s')
  expect((await busy.consume('mallory')).reason).toBe('blocked')
  expect(await readsLock()).toBe(true)
  world.advance(10_000)
  expect(await readsLock()).toBe(false)
})

test('a lockout holds although a log and its state disagree on the oldest entry', async () => {
  const limiter = world.limiter('redis', {
    prefix: 'disagree',
    algorithm: 'sliding-log',
    limit: 2,
    window: '1s',
  })
  await limiter.consume('ann')
  world.advance(600)
  await limiter.consume('ann')
  const [key] = await world.redis.keys('disagree:*=ann')
  const state = await world.redis.getBuffer(key)
  state.writeUIntBE(state.readUIntBE(22, 6) + 600, 22, 6)
  await world.redis.set(key, state, 'KEEPTTL')
  await limiter.block('ann', '1m')
  world.advance(500)
  expect(await limiter.peek('ann')).toMatchObject({ allowed: false, reason: 'blocked' })
  expect(await limiter.consume('ann')).toMatchObject({ allowed: false, reason: 'blocked' })
})
