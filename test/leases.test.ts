// Leases on the fake clock. With a window of a minute, the lease time is 500 ms.
import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { passes, useStores } from './support/stores.js'
import { useTimeline } from './support/timeline.js'

const world = useStores()
const { runTo } = useTimeline(world)

const LIMIT = 800
const ann = { user: 'ann' }

/** The same leased rule in two processes. */
function twoProcesses(settings = {}) {
  const rules = { hot: { by: 'user', limit: LIMIT, window: '1m', scope: 'leased', ...settings } }
  const prefix = randomUUID()
  return [0, 1].map(() => world.limiter('redis', { prefix, rules }))
}

/** One request after another. Ten are served from grants of 1, 2, 4 and 8, so five units are still held. */
async function spend(limiter, count, subject = ann) {
  for (let request = 0; request < count; request++) {
    expect(await limiter.consume(subject)).toMatchObject({ allowed: true })
  }
}

const leftInRedis = async (limiter) => (await limiter.peek(ann)).remaining

async function asksRedis(limiter) {
  let roundTrips = 0
  limiter.on('roundtrip', () => roundTrips++)
  await spend(limiter, 1)
  return roundTrips > 0
}

test('peek counts what this process holds as free, as consume does', async () => {
  const [holder] = twoProcesses()
  await spend(holder, 10)
  for (const [cost, allowed] of [
    [5, true],
    [LIMIT - 10, true],
    [LIMIT - 9, false],
  ]) {
    expect(await holder.peek(ann, { cost })).toMatchObject({ allowed, remaining: LIMIT - 10 })
  }
  expect((await holder.consume(ann, { cost: LIMIT - 10 })).allowed).toBe(true)
})

test('close answers the checks that wait for a grant from Redis', async () => {
  const [holder] = twoProcesses()
  const passed = passes(holder, 5000, ann)
  await holder.close()
  expect(await passed).toBe(LIMIT)
})

describe('a grant', () => {
  test('is spent without Redis until the lease time is over, and no longer', async () => {
    const [holder] = twoProcesses()
    await spend(holder, 10)
    await runTo(499)
    expect(await asksRedis(holder)).toBe(false)
    // The clock alone, as when the timer is late.
    world.advance(1)
    expect(await asksRedis(holder)).toBe(true)
  })

  test.each(['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter'])(
    'of a %s gives back what is left, within two lease times',
    async (algorithm) => {
      const [holder, other] = twoProcesses({ algorithm })
      await spend(holder, 10)
      await runTo(499)
      expect(await leftInRedis(other)).toBe(LIMIT - 15)
      await runTo(500)
      await runTo(1000)
      expect(await leftInRedis(other)).toBe(LIMIT - 10)
    },
  )

  test.each(['fixed-window', 'sliding-counter'])('of a %s ends with its window', async (algorithm) => {
    const [holder] = twoProcesses({ algorithm })
    await runTo(59_900)
    await spend(holder, 10)
    await runTo(59_998)
    expect(await asksRedis(holder)).toBe(false)
    await runTo(60_000)
    expect(await asksRedis(holder)).toBe(true)
  })

  test('adds nothing to the limit of the next fixed window', async () => {
    const [holder, other] = twoProcesses({ algorithm: 'fixed-window' })
    await runTo(59_900)
    await spend(holder, 10)
    await runTo(60_000)
    expect(await passes(other, 2 * LIMIT, ann)).toBe(LIMIT)
    expect(await passes(holder, 5, ann)).toBe(0)
  })

  test('is not spent under a lower limit than it was granted under', async () => {
    const [holder] = twoProcesses({ overrides: [{ when: { plan: 'free' }, limit: 10 }] })
    await spend(holder, 10, { ...ann, plan: 'pro' })
    expect(await holder.consume({ ...ann, plan: 'free' })).toMatchObject({ reason: 'limit', limit: 10 })
  })

  test('does not hide a higher limit', async () => {
    const [holder] = twoProcesses({ overrides: [{ when: { plan: 'pro' }, limit: 8000 }] })
    await spend(holder, 10)
    expect(await holder.consume({ ...ann, plan: 'pro' })).toMatchObject({ limit: 8000, remaining: 7989 })
  })

  test.each([
    ['the limit', {}, 100],
    ["a bucket's burst", { algorithm: 'token-bucket', burst: 400 }, 50],
  ])('grows to an eighth of %s, and no further', async (_, settings, eighth) => {
    const [holder, other] = twoProcesses(settings)
    const grants = []
    for (let request = 0, left = 8 * eighth; request < 3 * eighth; request++) {
      if (!(await asksRedis(holder))) continue
      const before = left
      left = await leftInRedis(other)
      grants.push(before - left)
    }
    expect(grants.slice(0, 6)).toEqual([1, 2, 4, 8, 16, 32])
    expect(Math.max(...grants)).toBe(eighth)
  })

  test('is as large as one request that costs more than an eighth', async () => {
    const [holder, other] = twoProcesses()
    expect(await holder.consume(ann, { cost: 300 })).toMatchObject({ allowed: true })
    expect(await leftInRedis(other)).toBe(LIMIT - 300)
  })
})

describe('in the process that holds a grant', () => {
  test('a block takes effect at once', async () => {
    const [holder] = twoProcesses()
    await spend(holder, 10)
    await holder.block(ann, '1m')
    expect(await holder.consume(ann)).toMatchObject({ reason: 'blocked', retryAfterMs: 60_000 })
  })

  test('a reset ends the grant, so the fresh limit is all that there is', async () => {
    const [holder, other] = twoProcesses()
    await spend(holder, 10)
    await holder.reset(ann)
    expect(await passes(other, 2 * LIMIT, ann)).toBe(LIMIT)
    expect(await passes(holder, 5, ann)).toBe(0)
  })
})

describe('a grant that is on its way', () => {
  /** Grants of 1, 2 and 4 are spent, so the eighth request asks for 8. */
  async function whileAsking(holder, act) {
    await spend(holder, 7)
    const [decision] = await Promise.all([holder.consume(ann), act()])
    expect(decision).toMatchObject({ allowed: true })
  }

  test('is not spent after a block', async () => {
    const [holder] = twoProcesses()
    await whileAsking(holder, () => holder.block(ann, '1m'))
    expect(await holder.consume(ann)).toMatchObject({ reason: 'blocked', retryAfterMs: 60_000 })
  })

  test('adds nothing to the fresh limit after a reset', async () => {
    const [holder, other] = twoProcesses()
    await whileAsking(holder, () => holder.reset(ann))
    expect(await passes(other, 2 * LIMIT, ann)).toBe(LIMIT)
    expect(await passes(holder, 7, ann)).toBe(0)
  })
})

test("another process's block takes effect when the grant lapses", async () => {
  const [holder, other] = twoProcesses()
  await spend(holder, 10)
  await other.block(ann, '1m')
  await runTo(500)
  expect(await holder.consume(ann)).toMatchObject({ reason: 'blocked', retryAfterMs: 59_500 })
})
