import { describe, expect, test } from 'vitest'
import { STORES, useStores } from './support/stores.js'

const world = useStores()
const WINDOWS = ['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter']
const BUCKETS = ['token-bucket', 'gcra']
const left = async (limiter) => (await limiter.peek('a', { cost: 0 })).remaining

describe.each(STORES)('on %s', (store) => {
  const quota = (algorithm, options = {}) =>
    world.limiter(store, { algorithm, limit: 1000, window: '10s', ...options })

  describe.each([...WINDOWS, ...BUCKETS])('%s', (algorithm) => {
    test.each([0, 300, 700, 900])('700 reserved and %i settled leaves the rest', async (actual) => {
      const limiter = quota(algorithm)
      await limiter.settle(await limiter.consume('a', { cost: 700 }), actual)
      expect(await left(limiter)).toBe(1000 - actual)
    })

    test('settling again does nothing, at once or later, up or down', async () => {
      const limiter = quota(algorithm)
      await limiter.consume('a', { cost: 400 })
      const decision = await limiter.consume('a', { cost: 300 })
      await Promise.all([limiter.settle(decision, 200), limiter.settle(decision, 200)])
      await limiter.settle(decision, 0)
      await limiter.settle(decision, 900)
      expect(await left(limiter)).toBe(400)
    })

    test('a refund lets in a request that was just denied', async () => {
      const limiter = quota(algorithm)
      const decision = await limiter.consume('a', { cost: 1000 })
      expect((await limiter.consume('a', { cost: 600 })).allowed).toBe(false)
      await limiter.settle(decision, 400)
      expect(await limiter.consume('a', { cost: 600 })).toMatchObject({ allowed: true, remaining: 0 })
    })

    test('a denial and a peek have nothing to settle', async () => {
      const limiter = quota(algorithm)
      await limiter.consume('a', { cost: 600 })
      await limiter.settle(await limiter.consume('a', { cost: 600 }), 0)
      await limiter.settle(await limiter.peek('a', { cost: 100 }), 0)
      await limiter.settle(await limiter.peek('a', { cost: 100 }), 300)
      expect(await left(limiter)).toBe(400)
    })

    test('a cost that is only known afterwards is settled from 0', async () => {
      const limiter = quota(algorithm)
      await limiter.settle(await limiter.consume('a', { cost: 0 }), 250)
      expect(await left(limiter)).toBe(750)
    })

    test('a refund after the window has rolled over creates no credit', async () => {
      const limiter = quota(algorithm)
      const [early, late] = [
        await limiter.consume('a', { cost: 300 }),
        await limiter.consume('a', { cost: 700 }),
      ]
      world.at(20_000)
      await limiter.settle(early, 0)
      expect(await limiter.consume('a', { cost: 1000 })).toMatchObject({ allowed: true, remaining: 0 })
      await limiter.settle(late, 0)
      expect((await limiter.consume('a')).allowed).toBe(false)
    })

    test('a refund after a reset creates no credit', async () => {
      const limiter = quota(algorithm)
      const decision = await limiter.consume('a', { cost: 700 })
      await limiter.reset('a')
      await limiter.settle(decision, 0)
      expect(await left(limiter)).toBe(1000)
    })

    test('a debt that is settled after the window has rolled over is charged now', async () => {
      const limiter = quota(algorithm)
      const decision = await limiter.consume('a', { cost: 100 })
      world.at(20_000)
      await limiter.settle(decision, 400)
      expect(await left(limiter)).toBe(700)
    })

    test('a rule with fixedCost is left alone', async () => {
      const rule = { algorithm, window: '10s' }
      const rules = { tokens: { ...rule, limit: 1000 }, requests: { ...rule, limit: 10, fixedCost: 2 } }
      const limiter = world.limiter(store, { rules })
      for (const actual of [0, 800]) await limiter.settle(await limiter.consume('a', { cost: 500 }), actual)
      expect((await limiter.peek('a')).rules.map((result) => result.remaining)).toEqual([200, 6])
    })
  })

  test.each([
    ['rolling-window', 10_000],
    ['sliding-log', 10_000],
    ['fixed-window', 10_000],
    ['sliding-counter', 16_001],
    ['token-bucket', 15_010],
    ['gcra', 15_010],
  ])('on %s, 2,500 spent of 1,000 delays the next request by %i ms', async (algorithm, retryAfterMs) => {
    const limiter = quota(algorithm)
    await limiter.settle(await limiter.consume('a', { cost: 100 }), 2500)
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs })
    world.at(retryAfterMs - 1)
    expect((await limiter.consume('a')).allowed).toBe(false)
    world.at(retryAfterMs)
    expect((await limiter.consume('a')).allowed).toBe(true)
  })

  test('a sliding counter takes a refund off the previous window, at its present weight', async () => {
    const limiter = quota('sliding-counter')
    const decision = await limiter.consume('a', { cost: 800 })
    world.at(15_000)
    await limiter.consume('a', { cost: 100 })
    await limiter.settle(decision, 200)
    expect(await left(limiter)).toBe(800)
  })

  test.each(BUCKETS)('%s does not give back what has refilled already', async (algorithm) => {
    const limiter = quota(algorithm)
    const decision = await limiter.consume('a', { cost: 700 })
    world.at(5000)
    await limiter.consume('a', { cost: 800 })
    await limiter.settle(decision, 0)
    expect(await left(limiter)).toBe(200)
  })

  test.each([
    [10, [800, 801, 802]],
    [100, [800, 800, 800]],
  ])(
    'a sliding log refunds a charge %i entries back, and never frees more later',
    async (later, expected) => {
      const limiter = quota('sliding-log')
      await limiter.consume('a', { cost: 1 })
      world.at(1)
      await limiter.consume('a', { cost: 1 })
      world.at(2)
      const decision = await limiter.consume('a', { cost: 500 })
      for (let entry = 0; entry < later; entry++) {
        world.at(1000 + entry)
        await limiter.consume('a', { cost: 100 / later })
      }
      await limiter.settle(decision, 98)
      const remaining = [await left(limiter)]
      for (const ms of [10_000, 10_001, 10_002, 12_000]) {
        world.at(ms)
        remaining.push(await left(limiter))
      }
      expect(remaining).toEqual([...expected, 900, 1000])
    },
  )

  describe('leaky-bucket', () => {
    const delay = async (limiter) => (await limiter.peek('a')).delayMs

    test.each([
      [0, 0],
      [30, 300],
      [250, 2500],
    ])('100 reserved and %i settled puts the next turn at %i ms', async (actual, delayMs) => {
      const limiter = quota('leaky-bucket')
      const decision = await limiter.consume('a', { cost: 100 })
      await limiter.settle(decision, actual)
      await limiter.settle(decision, 500)
      expect(await delay(limiter)).toBe(delayMs)
    })

    test('only the last place in the queue is given back', async () => {
      const limiter = quota('leaky-bucket')
      const [first, last] = [
        await limiter.consume('a', { cost: 100 }),
        await limiter.consume('a', { cost: 50 }),
      ]
      await limiter.settle(first, 0)
      expect(await delay(limiter)).toBe(1500)
      await limiter.settle(last, 0)
      expect(await delay(limiter)).toBe(1000)
    })

    test('a place that has passed creates no credit', async () => {
      const limiter = quota('leaky-bucket')
      const decision = await limiter.consume('a', { cost: 100 })
      world.at(20_000)
      await limiter.consume('a', { cost: 100 })
      await limiter.settle(decision, 0)
      expect(await delay(limiter)).toBe(1000)
    })
  })

  test.each([-1, 1.5, Number.NaN, '5', undefined])(
    'a cost of %j is refused, and can be mended',
    async (bad) => {
      const limiter = quota('gcra')
      const decision = await limiter.consume('a', { cost: 700 })
      await expect(limiter.settle(decision, bad)).rejects.toThrow(/actualCost/)
      await limiter.settle(decision, 200)
      expect(await left(limiter)).toBe(800)
    },
  )

  test('a copy of a decision is refused, and another limiter leaves it alone', async () => {
    const limiter = quota('gcra')
    const decision = await limiter.consume('a', { cost: 700 })
    await expect(limiter.settle({ ...decision }, 0)).rejects.toThrow(/not a copy/)
    await quota('gcra').settle(decision, 0)
    expect(await left(limiter)).toBe(300)
  })
})

test.each([...WINDOWS, ...BUCKETS, 'leaky-bucket'])(
  'with %s, to reserve or settle any cost under two rules takes one round trip',
  async (algorithm) => {
    const rule = { algorithm, limit: 1e12, window: '1s' }
    const limiter = world.limiter('redis', { rules: { own: rule, all: { ...rule, by: 'global' } } })
    await limiter.peek('a')
    let roundTrips = 0
    limiter.on('roundtrip', () => roundTrips++)
    for (const actual of [1, 9e11]) {
      const decision = await limiter.consume('a', { cost: 5e11 })
      expect(decision.allowed).toBe(true)
      await limiter.settle(decision, actual)
    }
    expect(roundTrips).toBe(4)
  },
)

test.each(['shared', 'leased'])(
  "with scope '%s', a charge that has drained from the bucket does not come back again",
  async (scope) => {
    const limiter = world.limiter('redis', { scope, algorithm: 'token-bucket', limit: 80, window: '80s' })
    await limiter.consume('a', { cost: 5 })
    const drained = await limiter.consume('a', { cost: 5 })
    world.at(1000)
    await limiter.consume('a', { cost: 70 })
    world.at(10_000)
    await limiter.settle(drained, 0)
    expect((await limiter.peek('a')).remaining).toBe(10)
  },
)
