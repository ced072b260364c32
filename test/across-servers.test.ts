// Lockouts, settling, slots and waiting on the real clock: between limiters, between processes, on Cluster.
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { clientNamed, url } from './support/clients.js'
import { startCluster, startRedis } from './support/redis.js'
import { test } from './support/rig.js'
import { passes } from './support/stores.js'
import { until } from './support/until.js'

const servers = {}
beforeAll(async () => {
  servers.single = await startRedis()
  servers.cluster = await startCluster()
})
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())))

const RATES = ['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter', 'token-bucket', 'gcra']
const users = Array.from({ length: 12 }, (_, index) => `user ${index}`)

describe.concurrent.each([url, clientNamed('ioredis 6 Cluster')])('two limiters, each with $name', (kind) => {
  async function pair(rig, options) {
    const clients = [0, 1].map(() => rig.open(kind, servers[kind.topology]))
    await until(() => clients.every((client) => client.isReady()))
    rig.defer(() => expect(rig.warnings).toEqual([]))
    return clients.map(({ redis }) => rig.limiter({ redis, timeout: '10s', ...options }))
  }
  const together = async (limiters, ...args) =>
    (await Promise.all(limiters.map((limiter) => passes(limiter, ...args)))).reduce((a, b) => a + b)

  test('let five of 100 parallel guesses through, and escalate together', async ({ rig }) => {
    const both = await pair(rig, { limit: 5, window: '1h', count: 'failures', blockFor: ['200ms', '1h'] })
    for (const limiter of both) await limiter.peek('a')
    expect(await passes(both[0], 100)).toBe(5)
    await until(async () => (await both[1].peek('a')).allowed)
    expect(await together(both, 50)).toBe(5)
    const { reason, retryAfterMs } = await both[1].peek('a')
    expect([reason, Math.ceil(retryAfterMs / 60_000)]).toEqual(['blocked', 60])
  })

  test("see each other's block at once, and a reset within 1 s", async ({ rig }) => {
    const [here, there] = await pair(rig, { limit: 5, window: '1h' })
    expect(await passes(there, 1)).toBe(1)
    expect(await here.block('a', '1h')).toEqual({ degraded: false })
    expect((await there.consume('a')).reason).toBe('blocked')
    expect(await here.reset('a')).toEqual({ degraded: false })
    await sleep(1001)
    expect(await passes(there, 6)).toBe(5)
  })

  test.for(RATES)(
    'settle refunds and debts under a user and a global %s rule',
    async (algorithm, { rig }) => {
      const own = { algorithm, by: 'user', limit: 1000, window: '366d' }
      const [here, there] = await pair(rig, { rules: { own, all: { ...own, by: 'global', limit: 20_000 } } })
      const actualOf = (index) => (index % 2 ? 900 : 100)
      for (const [index, user] of users.entries()) {
        const decision = await here.consume(user, { cost: 500 })
        await here.settle(decision, actualOf(index))
        await here.settle(decision, 0)
      }
      for (const [index, user] of users.entries()) {
        const { rules } = await there.peek(user)
        expect(rules.map((result) => result.remaining)).toEqual([1000 - actualOf(index), 14_000])
      }
    },
  )

  test('share slots, which they keep for longer than `window`', async ({ rig }) => {
    const [here, there] = await pair(rig, { algorithm: 'concurrency', limit: 3, window: '2s' })
    const first = await here.consume('a')
    expect(await together([here, there], 20)).toBe(2)
    await sleep(2100)
    expect(await passes(there, 5)).toBe(0)
    await here.settle(first)
    expect(await passes(there, 5)).toBe(1)
  })

  test('never run more at once than there are slots, for each user and in all', async ({ rig }) => {
    const own = { algorithm: 'concurrency', by: 'user', limit: 2, window: '1m' }
    const both = await pair(rig, { rules: { own, all: { ...own, by: 'global', limit: 5 } } })
    const running = new Set()
    async function work(limiter, user) {
      const decision = await limiter.acquire(user)
      running.add(decision)
      expect(running.size).toBeLessThanOrEqual(5)
      expect([...running].filter(({ subject }) => subject === user).length).toBeLessThanOrEqual(2)
      await sleep(2)
      running.delete(decision)
      await limiter.settle(decision)
    }
    await Promise.all(
      both.flatMap((limiter) => Array.from({ length: 30 }, (_, i) => work(limiter, users[i % 4]))),
    )
    expect((await both[0].peek(users[0])).rules.map((result) => result.remaining)).toEqual([2, 5])
  })

  test.for([...RATES, 'leaky-bucket'])(
    'serve waiters in order on %s, after a block',
    async (algorithm, { rig }) => {
      const both = await pair(rig, { algorithm, limit: 4, window: '20ms' })
      const start = Date.now()
      await both[0].block('a', '50ms')
      async function serve(limiter) {
        const order = []
        const turn = async (_, index) => {
          expect(await limiter.acquire('a', { cost: 1 + (index % 2) })).toMatchObject({
            allowed: true,
            delayMs: 0,
          })
          expect(Date.now() - start).toBeGreaterThanOrEqual(50)
          order.push(index)
        }
        await Promise.all(Array.from({ length: 6 }, turn))
        return order
      }
      expect(await Promise.all(both.map(serve))).toEqual(Array(2).fill([0, 1, 2, 3, 4, 5]))
    },
  )
})

describe.concurrent('processes', () => {
  const shared = (rig) => ({ redis: servers.single.url, prefix: rig.prefix, timeout: '10s' })

  test('two at 5 a second get turns 200 ms apart, at one Redis command each', async ({ rig }) => {
    const options = { ...shared(rig), algorithm: 'leaky-bucket', limit: 5, window: '1s' }
    const pacers = [0, 1].map(() => rig.process('pacer.js', { options, calls: 4 }))
    await Promise.all(pacers.map((pacer) => pacer.message()))
    const start = Date.now()
    for (const { child } of pacers) child.send('go')
    const reports = await Promise.all(pacers.map((pacer) => pacer.message()))

    expect(reports.map((report) => report.roundTrips)).toEqual([4, 4])
    const turns = reports.flatMap((report) => report.turns).sort((a, b) => a.at - b.at)
    expect(turns).toMatchObject(Array(8).fill({ allowed: true, degraded: false }))
    // A busy machine can make any turn late, but none early.
    const lateness = turns.map(({ at }, index) => at - start - 200 * index)
    expect(Math.min(...lateness)).toBeGreaterThanOrEqual(-1)
    expect(Math.min(...lateness.slice(4)) - lateness[0]).toBeLessThan(200)
  })

  test.for(['memory', 'redis'])(
    'on %s, one lives while someone waits, and no longer',
    async (store, { rig }) => {
      const waiter = rig.process('waiter.js', store === 'redis' ? shared(rig) : {})
      expect(await waiter.message()).toEqual({ allowed: true, degraded: false, error: 'TimeoutError' })
      expect(await waiter.closed).toEqual([0, null])
    },
  )
})

describe('a crowd', () => {
  test('100,000 waiters take one timer and memory in proportion, and close releases them', async ({
    rig,
  }) => {
    const report = await rig.process('crowd.js', { counts: [10_000, 100_000] }, ['--expose-gc']).message()
    expect(report).toMatchObject({ timers: 1, released: 100_000 })
    expect(Math.max(...report.bytesEach)).toBeLessThan(2500)
    expect(report.bytesLeft).toBeLessThan(2_000_000)
  })
})

describe('acquire while Redis is down', () => {
  async function limiterWithout(rig, options) {
    const server = await rig.redis()
    await server.kill()
    return rig.limiter({ redis: server.url, limit: 4, window: '1h', instances: 2, ...options })
  }
  const tryFour = (limiter) => Promise.all([1, 2, 3, 4].map(() => limiter.acquire('a', { maxWait: '0s' })))

  test.for([
    [undefined, [undefined, undefined, 'limit', 'limit']],
    ['open', Array(4).fill(undefined)],
    ['closed', Array(4).fill('store-error')],
  ])('with onStoreError %s', async ([onStoreError, reasons], { rig }) => {
    const decisions = await tryFour(await limiterWithout(rig, { onStoreError }))
    expect(decisions.map((decision) => decision.reason)).toEqual(reasons)
    expect(decisions).toMatchObject(Array(4).fill({ degraded: true }))
  })

  test('a block still pauses this process', async ({ rig }) => {
    const limiter = await limiterWithout(rig, {})
    expect(await limiter.block('a', '1h')).toEqual({ degraded: true })
    expect(await tryFour(limiter)).toMatchObject(Array(4).fill({ reason: 'blocked' }))
  })
})
