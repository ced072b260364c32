import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { passes, STORES, useStores } from './support/stores.js'

const world = useStores()
const options = { algorithm: 'concurrency', limit: 2, window: '3s' }

// Slots are renewed on an interval. While that stands still, their holder is as good as dead.
beforeEach(() => void vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] }))
afterEach(() => void vi.useRealTimers())

async function stayAlive(limiter, seconds) {
  for (let second = 0; second < seconds; second++) {
    world.advance(1000)
    vi.advanceTimersByTime(1000)
    await limiter.peek('a')
  }
}

describe.each(STORES)('on %s', (store) => {
  test('at most `limit` are in flight for each key, one slot each whatever the cost', async () => {
    const limiter = world.limiter(store, options)
    expect(await passes(limiter, 50, 'a', { cost: 1000 })).toBe(2)
    expect(await passes(limiter, 50, 'b', { cost: 0 })).toBe(2)
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, reason: 'limit', remaining: 0 })
  })

  test('settling frees that one slot, once, whatever the cost', async () => {
    const limiter = world.limiter(store, options)
    const [first, second] = [await limiter.consume('a'), await limiter.consume('a')]
    await limiter.settle(await limiter.consume('a'))
    expect(await passes(limiter, 2)).toBe(0)
    await limiter.settle(first)
    await limiter.settle(first)
    expect(await passes(limiter, 2)).toBe(1)
    await limiter.settle(second, 500)
    expect(await passes(limiter, 2)).toBe(1)
  })

  test('a slot is kept by work that outlasts `window`, and not once it is settled', async () => {
    const limiter = world.limiter(store, options)
    const [first] = [await limiter.consume('a'), await limiter.consume('a')]
    await stayAlive(limiter, 10)
    expect((await limiter.peek('a')).remaining).toBe(0)
    await limiter.settle(first)
    await stayAlive(limiter, 10)
    expect((await limiter.peek('a')).remaining).toBe(1)
  })

  test('a slot that was reset is not put back by its renewal', async () => {
    const limiter = world.limiter(store, options)
    await passes(limiter, 2)
    await limiter.reset('a')
    expect(await passes(limiter, 1)).toBe(1)
    await stayAlive(limiter, 7)
    expect(await passes(limiter, 3)).toBe(1)
  })

  test('a slot lapses `window` after it was last renewed', async () => {
    const limiter = world.limiter(store, options)
    await passes(limiter, 2)
    await stayAlive(limiter, 1)
    world.at(3999)
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 })
    world.at(4000)
    expect(await passes(limiter, 3)).toBe(2)
  })

  test.each([
    ['has lapsed', () => world.at(3000)],
    ['was reset', (limiter) => limiter.reset('a').then(() => world.at(1))],
  ])("settling a slot that %s frees nobody else's", async (_, lose) => {
    const limiter = world.limiter(store, options)
    const lost = await limiter.consume('a')
    await lose(limiter)
    expect(await passes(limiter, 2)).toBe(2)
    await limiter.settle(lost)
    expect(await passes(limiter, 1)).toBe(0)
  })

  test('beside a quota, a denial by either takes nothing of the other, and one settle does both', async () => {
    const limiter = world.limiter(store, { rules: { slots: options, tokens: { limit: 100, window: '1h' } } })
    const left = async () => (await limiter.peek('a')).rules.map((result) => result.remaining)
    const first = await limiter.consume('a', { cost: 60 })
    expect((await limiter.consume('a', { cost: 60 })).rule).toBe('tokens')
    expect(await passes(limiter, 3, 'a', { cost: 10 })).toBe(1)
    expect(await left()).toEqual([0, 30])
    await limiter.settle(first, 20)
    expect(await left()).toEqual([1, 70])
  })
})

describe('limiters on one Redis', () => {
  const pair = (prefix) => [0, 1].map(() => world.limiter('redis', { ...options, prefix }))

  test('share the slots, and see one come free at once', async () => {
    const [here, there] = pair('free')
    const decision = await here.consume('a')
    expect(await passes(there, 5)).toBe(1)
    await here.settle(decision)
    expect(await passes(there, 5)).toBe(1)
  })

  test('closing one frees its slots alone', async () => {
    const [here, there] = pair('close')
    await Promise.all([here.consume('a'), there.consume('a')])
    await here.close()
    expect(await passes(there, 5)).toBe(1)
  })

  test('a slot that is granted while its limiter closes is not renewed', async () => {
    const [here] = pair('closing')
    await here.peek('a')
    const started = vi.spyOn(globalThis, 'setInterval')
    const [decision] = await Promise.all([here.consume('a'), here.close()])
    expect(decision.allowed).toBe(true)
    expect(started).not.toHaveBeenCalledWith(expect.anything(), 1000)
    started.mockRestore()
  })
})

test('1,000 slots are renewed by one timer, which stops when they are free', async () => {
  const limiter = world.limiter('memory', { ...options, limit: 1000 })
  const decisions = await Promise.all(Array.from({ length: 1000 }, () => limiter.consume('a')))
  expect(vi.getTimerCount()).toBe(1)
  for (const decision of decisions) await limiter.settle(decision)
  await stayAlive(limiter, 1)
  expect(vi.getTimerCount()).toBe(0)
})
