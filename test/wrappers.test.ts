// The stores that wrap Redis, each over a store whose answers the test gives, on a fake clock.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { CHANGED, NOT_REACHED, refundOf } from '../src/core/adjustment.js'
import { traitsOf } from '../src/core/algorithms/index.js'
import { CONSUME } from '../src/core/check.js'
import { BLOCKED, CHARGED, LIMITED, outcomeOf } from '../src/core/outcome.js'
import { Backlog } from '../src/stores/backlog.js'
import { RememberedDenials } from '../src/stores/denials.js'
import { Fallback } from '../src/stores/fallback.js'
import { KnownLockouts } from '../src/stores/known-lockouts.js'
import { Leases } from '../src/stores/leases.js'
import { MemoryStore } from '../src/stores/memory/memory-store.js'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

const counter = { identity: 'a', lockIdentity: 'a', traits: traitsOf(), windowMs: 60_000, leaseMs: 500 }
const check = { counter, key: 'ann', limit: 800, burst: 800, cost: 1 }
const charge = (charged = check) => outcomeOf(charged, CHARGED, 1, 799, 60_000, 0, Date.now(), Date.now(), 0)

describe('a remembered denial', () => {
  function denying() {
    const redis = {
      decide: vi.fn(async ([asked]) => [outcomeOf(asked, LIMITED, 800, 0, 9000, 5000)]),
      adjust: async () => CHANGED,
    }
    return { redis, denials: new RememberedDenials(redis) }
  }

  test('counts its times down', async () => {
    const { redis, denials } = denying()
    await denials.decide([check], CONSUME)
    vi.advanceTimersByTime(300)
    expect(await denials.decide([check], CONSUME)).toMatchObject([{ resetMs: 8700, waitMs: 4700 }])
    expect(redis.decide).toHaveBeenCalledTimes(1)
  })

  test.each([{ cost: 2 }, { limit: 801 }, { burst: 801 }, { needsRoom: true }])(
    'does not answer a check with %j',
    async (change) => {
      const { redis, denials } = denying()
      await denials.decide([check], CONSUME)
      await denials.decide([{ ...check, ...change }], CONSUME)
      expect(redis.decide).toHaveBeenCalledTimes(2)
    },
  )

  test('ends on time, also when it was asked for behind a request that is still waiting', async () => {
    const { redis, denials } = denying()
    vi.advanceTimersByTime(1)
    redis.decide.mockReturnValueOnce(new Promise(() => {}))
    denials.decide([{ ...check, key: 'bob' }], CONSUME)
    vi.advanceTimersByTime(10)
    await denials.decide([check], CONSUME)
    vi.advanceTimersByTime(900)
    await denials.decide([check], CONSUME)
    expect(redis.decide).toHaveBeenCalledTimes(2)
    vi.advanceTimersByTime(100)
    await denials.decide([check], CONSUME)
    expect(redis.decide).toHaveBeenCalledTimes(3)
  })

  test('is made as well long after the last request', async () => {
    const { redis, denials } = denying()
    vi.advanceTimersByTime(1)
    redis.decide.mockResolvedValueOnce([charge()])
    await denials.decide([check], CONSUME)
    vi.advanceTimersByTime(5000)
    await denials.decide([check], CONSUME)
    await denials.decide([check], CONSUME)
    expect(redis.decide).toHaveBeenCalledTimes(2)
  })

  test('is not made of an answer that a refund has overtaken', async () => {
    const { redis, denials } = denying()
    let answer
    redis.decide.mockReturnValueOnce(new Promise((resolve) => (answer = resolve)))
    const slow = denials.decide([check], CONSUME)
    await denials.adjust(refundOf(charge(), 1))
    answer([outcomeOf(check, LIMITED, 800, 0, 9000, 5000)])
    await slow
    await denials.decide([check], CONSUME)
    expect(redis.decide).toHaveBeenCalledTimes(2)
  })
})

describe('a block that Redis did not take', () => {
  const block = (durationMs, key = 'ann') => ({ kind: 'block', check: { ...check, key }, durationMs })

  function inOutage() {
    const redis = { adjust: vi.fn(() => NOT_REACHED) }
    return { redis, backlog: new Backlog(redis, { warnOnce: vi.fn() }) }
  }

  test('is sent later with the time that it has left', () => {
    const { redis, backlog } = inOutage()
    backlog.adjust(block(5000))
    redis.adjust.mockReturnValue(CHANGED)
    vi.advanceTimersByTime(200)
    expect(redis.adjust).toHaveBeenLastCalledWith(block(4800))
  })

  test('is given up after Redis has refused it ten more times', async () => {
    const { redis, backlog } = inOutage()
    redis.adjust.mockResolvedValue(NOT_REACHED)
    await backlog.adjust(block(60_000))
    await vi.advanceTimersByTimeAsync(5000)
    expect(redis.adjust).toHaveBeenCalledTimes(11)
  })

  test('is tried with at most 1,000 others at a time, in turn, so that a healthy shard gets its own', () => {
    const { redis, backlog } = inOutage()
    for (let i = 0; i < 2500; i++) backlog.adjust(block(60_000, `other ${i}`))
    backlog.adjust(block(60_000))
    redis.adjust.mockClear().mockImplementation(({ check }) => (check.key === 'ann' ? CHANGED : NOT_REACHED))
    vi.advanceTimersByTime(200)
    expect(redis.adjust.mock.calls.length).toBe(1000)
    vi.advanceTimersByTime(400)
    expect(backlog.blockedMs(check)).toBe(0)

    redis.adjust.mockClear()
    backlog.close()
    expect(redis.adjust.mock.calls.length).toBe(2500)
  })

  test('is sent with all the others once Redis is back', () => {
    const { redis, backlog } = inOutage()
    for (let i = 0; i < 2500; i++) backlog.adjust(block(60_000, `other ${i}`))
    redis.adjust.mockReturnValue(CHANGED)
    vi.advanceTimersByTime(200)
    expect(backlog.isEmpty).toBe(true)
  })

  test('is kept also after 10,000 others have come and gone', () => {
    const { backlog } = inOutage()
    for (let i = 0; i < 10_000; i++) backlog.adjust(block(100, `other ${i}`))
    vi.advanceTimersByTime(200)
    backlog.adjust(block(5000))
    expect(backlog.blockedMs(check)).toBe(5000)
  })
})

test('a lockout that Redis reports is written in process only when it grows', () => {
  const memory = new MemoryStore(() => Date.now(), 100)
  const adjust = vi.spyOn(memory, 'adjust')
  let waitMs = 5000
  const redis = { decide: ([asked]) => [outcomeOf(asked, BLOCKED, 0, 0, waitMs, waitMs)] }
  const lockouts = new KnownLockouts(memory, redis)
  const fallback = new Fallback(redis, memory, { isEmpty: true }, lockouts, () => 1, 'local')
  const shared = { ...check, counter: { ...counter, scope: 'shared', algorithm: 'fixed-window' } }
  for (waitMs of [5000, 5000, 4990, 9000]) fallback.decide([shared], CONSUME)
  expect([adjust.mock.calls.length, memory.blockedMs(shared)]).toEqual([2, 9000])
})

describe('a lease', () => {
  /** Grants of 1 and 2, of which one unit is still held. */
  async function holdingOne(gapMs = 0) {
    const redis = { decide: async ([asked]) => [charge(asked)], adjust: vi.fn(() => CHANGED) }
    const leases = new Leases(redis)
    await leases.decide([check], CONSUME)
    vi.advanceTimersByTime(gapMs)
    const [spent] = await leases.decide([check], CONSUME)
    return { redis, leases, spent }
  }

  test('takes back a refund from its own grant, and passes on one from an earlier grant', async () => {
    const { redis, leases, spent } = await holdingOne()
    leases.adjust(refundOf(spent, 1))
    expect(redis.adjust).not.toHaveBeenCalled()
    // In an aligned window, all grants have the same id.
    const earlier = refundOf({ ...spent, at: spent.at - 1 }, 1)
    leases.adjust(earlier)
    expect(redis.adjust.mock.calls).toEqual([[earlier]])
  })

  test('passes on a refund from before a reset, also one of the same millisecond', async () => {
    const { redis, leases, spent } = await holdingOne()
    const old = refundOf({ ...spent, generation: 127 }, 1)
    leases.adjust(old)
    expect(redis.adjust.mock.calls).toEqual([[old]])
  })

  test('gives back the rest of a later grant when that lapses', async () => {
    const { redis } = await holdingOne(20)
    vi.advanceTimersByTime(499)
    expect(redis.adjust).not.toHaveBeenCalled()
    vi.advanceTimersByTime(1)
    expect(redis.adjust.mock.calls).toMatchObject([[{ kind: 'refund', amount: 1 }]])
  })

  test('gives back what it holds when it is closed', async () => {
    const { redis, leases } = await holdingOne()
    await leases.close()
    expect(redis.adjust.mock.calls).toMatchObject([[{ kind: 'refund', amount: 1 }]])
  })

  test('is forgotten when its client has gone, while that of another stays', async () => {
    const { leases } = await holdingOne()
    vi.advanceTimersByTime(999)
    await leases.decide([{ ...check, key: 'bob' }], CONSUME)
    vi.advanceTimersByTime(1)
    expect([...leases.held()].map(({ key }) => key)).toEqual(['bob'])
  })
})
