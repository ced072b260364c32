import { getEventListeners } from 'node:events'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { Alarm } from '../src/limiter/waiting/alarm.js'
import { Groups } from '../src/limiter/waiting/groups.js'
import { Line } from '../src/limiter/waiting/line.js'
import { STORES, useStores } from './support/stores.js'
import { useTimeline } from './support/timeline.js'

const world = useStores()
const { runTo, watch } = useTimeline(world)

const acquire = (limiter, options = undefined, subject = 'a') => watch(limiter.acquire(subject, options))
const many = (count, limiter, options = undefined) =>
  Array.from({ length: count }, () => acquire(limiter, options))
/** When each call was let through. */
const times = (calls) => calls.map(({ at, allowed }) => (allowed ? at : undefined))
const denied = (at, retryAfterMs, reason = 'limit') => ({ at, allowed: false, reason, retryAfterMs })

describe.each(STORES)('on %s', (store) => {
  const limiterOf = (algorithm, limit = 2, options = {}) =>
    world.limiter(store, { algorithm, limit, window: '1s', ...options })

  test.each([
    ['rolling-window', [0, 0, 1000, 1000, 2000]],
    ['sliding-log', [0, 0, 1000, 1000, 2000]],
    ['fixed-window', [0, 0, 1000, 1000, 2000]],
    ['sliding-counter', [0, 0, 1001, 1501, 2001]],
    ['token-bucket', [0, 0, 500, 1000, 1500]],
    ['gcra', [0, 0, 500, 1000, 1500]],
    ['leaky-bucket', [0, 500, 1000, 1500, 2000]],
  ])('%s serves in order, each at its first moment, with the wait over', async (algorithm, expected) => {
    const limiter = limiterOf(algorithm)
    const reported = []
    limiter.on('decision', (decision) => reported.push(decision))
    const calls = many(5, limiter)
    await runTo(3000)
    expect(times(calls)).toEqual(expected)
    expect(calls.map((call) => reported.indexOf(call.decision))).toEqual([0, 1, 2, 3, 4])
    expect(reported).toHaveLength(5)
    for (const call of calls) expect(call).toMatchObject({ delayMs: 0, degraded: false, subject: 'a' })
  })

  test('waiting starts no lockout', async () => {
    const calls = many(3, limiterOf('rolling-window', 2, { blockFor: '1h' }))
    await runTo(2000)
    expect(times(calls)).toEqual([0, 0, 1000])
  })

  test("under scope 'split', settling wakes a waiter at once", async () => {
    const limiter = limiterOf('rolling-window', 4, { window: '1m', scope: 'split', instances: 2 })
    const [first, , third] = many(3, limiter)
    await runTo(300)
    await limiter.settle(first.decision, 0)
    await runTo(400)
    expect(third).toMatchObject({ at: 300, allowed: true })
  })

  test('concurrency serves the next waiter as soon as a slot is settled', async () => {
    const limiter = limiterOf('concurrency', 2, { window: '1m' })
    const calls = many(4, limiter)
    await runTo(110)
    limiter.settle(calls[1].decision)
    await runTo(333)
    limiter.settle(calls[2].decision)
    await runTo(400)
    expect(times(calls)).toEqual([0, 0, 110, 333])
  })

  test.each([
    ['token-bucket', [0, 600, 700, 1000, 1000]],
    ['sliding-log', [0, 1000, 1000, 2000, 2000]],
    ['leaky-bucket', [0, 800, 1600, 1700, 2000]],
  ])('on %s, a cheap request does not overtake a costly one', async (algorithm, expected) => {
    const limiter = limiterOf(algorithm, 10)
    const calls = [8, 8, 1, 3, 0].map((cost) => acquire(limiter, { cost }))
    await runTo(3000)
    expect(times(calls)).toEqual(expected)
  })

  test('keys do not wait for each other', async () => {
    const limiter = limiterOf('gcra', 1)
    const calls = [...'aaab'].map((key) => acquire(limiter, {}, key))
    await runTo(2000)
    expect(times(calls)).toEqual([0, 1000, 2000, 0])
  })

  test('a turn must suit every rule', async () => {
    const pace = { algorithm: 'leaky-bucket', limit: 10, window: '1s' }
    const calls = many(5, world.limiter(store, { rules: { pace, quota: { limit: 3, window: '5s' } } }))
    await runTo(6000)
    expect(times(calls)).toEqual([0, 100, 200, 5000, 5100])
  })

  test('a reset wakes every line that has its key, and visits no other', async () => {
    const rule = (by, limit) => ({ by, limit, window: '1h' })
    const limiter = world.limiter(store, { rules: { user: rule('user', 5), tenant: rule('tenant', 2) } })
    const subjects = [
      { user: 'ann', tenant: 'acme' },
      { user: 'bob', tenant: 'acme' },
      { user: 'cy', tenant: 'other' },
    ]
    for (const subject of subjects) await limiter.consume(subject, { cost: 2 })
    const calls = subjects.map((subject) => acquire(limiter, { maxWait: '2h' }, subject))
    await runTo(100)
    const visits = vi.spyOn(Line.prototype, 'invalidate')
    onTestFinished(() => visits.mockRestore())
    await limiter.reset({ tenant: 'acme' }, { rule: 'tenant' })
    await runTo(200)
    expect(times(calls)).toEqual([100, 100, undefined])
    await limiter.reset({ tenant: 'acme' }, { rule: 'tenant' })
    expect(visits).toHaveBeenCalledTimes(2)
  })

  test('a settled slot does not cost a waiter the turn that it has reserved', async () => {
    const pace = { algorithm: 'leaky-bucket', limit: 1, window: '1s', burst: 5 }
    const slots = { algorithm: 'concurrency', limit: 5, window: '1m' }
    const limiter = world.limiter(store, { rules: { pace, slots } })
    const calls = many(2, limiter)
    await runTo(100)
    await limiter.consume('a')
    limiter.settle(calls[0].decision, 1)
    await runTo(3000)
    expect(times(calls)).toEqual([0, 1000])
  })

  test('a slot that had to wait for its turn stays free once it is settled', async () => {
    // Slots are renewed on an interval.
    const toFake = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date']
    vi.useRealTimers().useFakeTimers({ toFake, now: world.now })
    const pace = { algorithm: 'leaky-bucket', limit: 1, window: '1s', burst: 5 }
    const slots = { algorithm: 'concurrency', limit: 5, window: '3s' }
    const limiter = world.limiter(store, { rules: { pace, slots } })
    const calls = many(2, limiter)
    await runTo(1100)
    expect(times(calls)).toEqual([0, 1000])
    for (const { decision } of calls) await limiter.settle(decision, 1)
    await runTo(3500)
    expect(await limiter.usage('a', { rule: 'slots' })).toMatchObject([{ used: 0 }])
  })

  test('a refund lets a waiter in early, and a debt holds it back', async () => {
    const limiter = limiterOf('token-bucket', 10)
    const calls = many(3, limiter, { cost: 10 })
    await runTo(100)
    limiter.settle(calls[0].decision, 4)
    await runTo(400)
    limiter.settle(calls[1].decision, 15)
    await runTo(2000)
    expect(times(calls)).toEqual([0, 400, 1900])
  })

  test('a cost that can never fit is denied at once, even behind others', async () => {
    const limiter = limiterOf('gcra')
    many(4, limiter)
    const call = acquire(limiter, { cost: 3 })
    await runTo(0)
    expect(call).toMatchObject({ at: 0, allowed: false, reason: 'too-costly' })
  })

  test.each([
    ['leaky-bucket', undefined, 1],
    ['token-bucket', 20, 20],
  ])('%s reaches 5,000 a second', async (algorithm, burst, atOnce) => {
    const calls = many(1500 + atOnce, limiterOf(algorithm, 5000, { burst }))
    await runTo(300)
    expect(times(calls)).toEqual(calls.map((_, i) => Math.ceil(Math.max(0, i + 1 - atOnce) / 5)))
  })

  describe('maxWait', () => {
    test.each(['rolling-window', 'fixed-window', 'sliding-log', 'token-bucket', 'leaky-bucket'])(
      'on %s, those whose turn is too far off are denied at once, and charged nothing',
      async (algorithm) => {
        const limiter = limiterOf(algorithm, 1)
        const calls = [...many(5, limiter, { maxWait: '2s' }), acquire(limiter)]
        await runTo(4000)
        expect(times(calls)).toEqual([0, 1000, 2000, undefined, undefined, 3000])
        expect(calls.slice(3, 5)).toMatchObject([denied(0, 3000), denied(0, 3000)])
      },
    )

    test.each([
      ['sliding-log', 2, 1000],
      ['sliding-counter', 2, 1001],
      ['gcra', 2, 500],
      ['leaky-bucket', 1, 500],
      ['concurrency', 2, 1000],
    ])("of '0s' takes only what %s has now", async (algorithm, room, retryAfterMs) => {
      const limiter = limiterOf(algorithm)
      const calls = many(room + 2, limiter, { maxWait: '0s' })
      await runTo(0)
      expect(times(calls)).toEqual([...Array(room).fill(0), undefined, undefined])
      expect(calls.at(-1)).toMatchObject(denied(0, retryAfterMs))
    })

    test('a newcomer is told at once, by the length of the line', async () => {
      const limiter = limiterOf('gcra', 1)
      many(4, limiter)
      await runTo(500)
      const [late, inTime] = [
        acquire(limiter, { maxWait: '3499ms' }),
        acquire(limiter, { maxWait: '3500ms' }),
      ]
      await runTo(4000)
      expect(late).toMatchObject(denied(500, 3500))
      expect(inTime).toMatchObject({ at: 4000, allowed: true })
    })

    test('the denial of a costly request is not that of the cheap ones behind it', async () => {
      const limiter = limiterOf('sliding-log', 10)
      const calls = [8, 5, 1, 1, 1].map((cost) => acquire(limiter, { cost, maxWait: '0s' }))
      await runTo(0)
      expect(times(calls)).toEqual([0, undefined, 0, 0, undefined])
      expect(calls[1]).toMatchObject({ ...denied(0, 1000), remaining: 2 })
    })

    test('a wait for a slot lasts all of it, and no longer', async () => {
      const limiter = limiterOf('concurrency', 1, { window: '1m' })
      const calls = [
        acquire(limiter),
        acquire(limiter, { maxWait: '10ms' }),
        acquire(limiter, { maxWait: '90ms' }),
      ]
      await runTo(9)
      limiter.settle(calls[0].decision)
      await runTo(200)
      expect(calls).toMatchObject([{ at: 0 }, { at: 9, allowed: true }, { at: 90, allowed: false }])
    })

    test('a block denies those who cannot outwait it', async () => {
      const limiter = limiterOf('gcra', 1)
      const calls = [
        acquire(limiter),
        acquire(limiter, { maxWait: '2s' }),
        acquire(limiter, { maxWait: '9s' }),
      ]
      await runTo(100)
      limiter.block('a', '5s')
      await runTo(6000)
      expect(calls.slice(1)).toMatchObject([denied(100, 5000, 'blocked'), { at: 5100, allowed: true }])
    })
  })

  describe('an abort', () => {
    test.each(['gcra', 'leaky-bucket'])(
      'on %s rejects with its reason, and the others move up',
      async (algorithm) => {
        const limiter = limiterOf(algorithm, 1)
        const controller = new AbortController()
        const { signal } = controller
        const calls = [{}, { signal }, {}, { signal }, {}].map((options) => acquire(limiter, options))
        await runTo(300)
        controller.abort('enough')
        await runTo(3000)
        expect(times(calls)).toEqual([0, undefined, 1000, undefined, 2000])
        expect([calls[1], calls[3]]).toEqual(Array(2).fill({ at: 300, error: 'enough' }))
      },
    )

    test('of a costly front lets a cheap request in at once', async () => {
      const limiter = limiterOf('sliding-log', 10)
      const controller = new AbortController()
      const calls = [{ cost: 8 }, { cost: 8, signal: controller.signal }, {}].map((each) =>
        acquire(limiter, each),
      )
      await runTo(300)
      controller.abort()
      await runTo(300)
      expect(times(calls)).toEqual([0, undefined, 300])
    })

    test.each(['gcra', 'concurrency'])(
      'before or during the round trip leaves %s uncharged',
      async (algorithm) => {
        const limiter = limiterOf(algorithm)
        const controller = new AbortController()
        const during = acquire(limiter, { signal: controller.signal })
        controller.abort()
        const before = acquire(limiter, { signal: controller.signal })
        await runTo(0)
        expect([during.error.name, before.error.name]).toEqual(['AbortError', 'AbortError'])
        expect((await limiter.peek('a')).remaining).toBe(2)
      },
    )

    test('gives back a turn that was reserved', async () => {
      const limiter = limiterOf('leaky-bucket', 1)
      const controller = new AbortController()
      many(2, limiter, { signal: controller.signal })
      await runTo(300)
      controller.abort()
      await runTo(300)
      expect((await limiter.peek('a')).delayMs).toBe(700)
    })

    test('reaches 1,000 waiters through one listener, which goes when they do', async () => {
      const limiter = limiterOf('gcra', 1)
      const [aborted, unused] = [new AbortController(), new AbortController()]
      const served = acquire(limiter, { signal: unused.signal })
      const calls = many(1000, limiter, { signal: aborted.signal })
      await runTo(0)
      expect(getEventListeners(aborted.signal, 'abort')).toHaveLength(1)
      aborted.abort('enough')
      await runTo(0)
      expect(served.allowed).toBe(true)
      expect(calls).toEqual(Array(1000).fill({ at: 0, error: 'enough' }))
      for (const { signal } of [aborted, unused]) expect(getEventListeners(signal, 'abort')).toEqual([])
    })
  })

  describe('while callers wait', () => {
    test.each(['gcra', 'leaky-bucket'])('a block pauses %s, a reserved turn included', async (algorithm) => {
      const limiter = limiterOf(algorithm, 1)
      const calls = many(3, limiter)
      await runTo(100)
      limiter.block('a', '3s')
      await runTo(5000)
      expect(times(calls)).toEqual([0, 3100, 4100])
    })

    test('a block of another key disturbs nobody', async () => {
      const limiter = limiterOf('leaky-bucket', 1)
      const calls = many(2, limiter)
      await runTo(100)
      await limiter.consume('a')
      limiter.block('b', '3s')
      await runTo(3000)
      expect(times(calls)).toEqual([0, 1000])
    })

    test('a reset lets the next in at once', async () => {
      const limiter = limiterOf('sliding-log', 1)
      const calls = many(3, limiter)
      await runTo(100)
      limiter.reset('a')
      await runTo(2000)
      expect(times(calls)).toEqual([0, 100, 1100])
    })

    test('a new limit applies at once, and newcomers still go last', async () => {
      const rule = { algorithm: 'sliding-log', limit: 1, window: '1s' }
      const limiter = world.limiter(store, { rules: { api: rule } })
      const calls = many(4, limiter)
      await runTo(100)
      limiter.setPolicy({ rules: { api: { ...rule, limit: 3 } } })
      calls.push(acquire(limiter))
      await runTo(2000)
      expect(times(calls)).toEqual([0, 100, 100, 1000, 1100])
    })

    test('a new policy judges each waiter as itself', async () => {
      const rule = { by: 'global', limit: 1, window: '1h' }
      const limiter = world.limiter(store, { rules: { api: rule } })
      const subjects = [...'aaabc'].map((user) => ({ user, team: user === 'c' ? undefined : user }))
      const calls = [...subjects, { user: 'banned' }].map((subject) => acquire(limiter, {}, subject))
      await runTo(100)
      limiter.setPolicy({ rules: { api: { ...rule, by: 'team' } }, deny: [{ user: 'banned' }] })
      await runTo(200)
      expect(times(calls)).toEqual([0, 100, undefined, 100, undefined, undefined])
      expect(calls[2]).toEqual({})
      expect(calls[4].error.message).toMatch(/team/)
      expect(calls[5]).toMatchObject({ at: 100, reason: 'forbidden' })
    })

    test('a policy from a source is followed at once', async () => {
      const policy = { watch: vi.fn(() => ({ stop() {} })) }
      const limiter = world.limiter(store, { policy, rules: { api: { limit: 1, window: '1h' } } })
      const calls = many(3, limiter)
      await runTo(100)
      policy.watch.mock.calls[0][0].apply({ rules: { api: { limit: 3, window: '1h' } } })
      await runTo(1000)
      expect(times(calls)).toEqual([0, 100, 100])
    })

    test('close rejects them all, and any who come later', async () => {
      const limiter = limiterOf('leaky-bucket', 1)
      const calls = many(3, limiter)
      await runTo(100)
      await limiter.close()
      await runTo(100)
      expect(calls.slice(1)).toMatchObject(Array(2).fill({ at: 100, error: { name: 'AbortError' } }))
      expect(vi.getTimerCount()).toBe(0)
      await expect(limiter.acquire('a')).rejects.toThrow(/closed/)
    })
  })
})

describe('limiters on one Redis', () => {
  let prefixes = 0
  function pair(options) {
    const prefix = `pair${prefixes++}`
    return [0, 1].map(() => world.limiter('redis', { prefix, window: '1s', ...options }))
  }

  async function roundTripsOf(limiter) {
    await limiter.peek('a')
    const roundTrips = []
    limiter.on('roundtrip', (ms) => roundTrips.push(ms))
    return roundTrips
  }

  test.each([1, 1000])('%i held up for 10 s ask Redis once a second in all', async (waiters) => {
    const limiter = world.limiter('redis', { limit: 1, window: '1h' })
    await limiter.consume('a')
    const roundTrips = await roundTripsOf(limiter)
    many(waiters, limiter)
    await runTo(9999)
    expect(roundTrips).toHaveLength(10)
  })

  test.each(['gcra', 'leaky-bucket', 'concurrency'])(
    'maxWait holds on %s when there is room for one more at every round trip',
    async (algorithm) => {
      const limiter = world.limiter('redis', { algorithm, limit: 10, window: '10ms' })
      await limiter.peek('a')
      const served = []
      limiter.on('decision', (decision) => decision.allowed && served.push(decision))
      limiter.on('roundtrip', () => {
        vi.advanceTimersByTime(1)
        world.advance(1)
        if (served.length > 0) limiter.settle(served.shift(), 1)
      })
      const calls = many(300, limiter, { maxWait: '20ms' })
      await runTo(400)
      expect(Math.max(...calls.map((call) => call.at))).toBeLessThanOrEqual(30)
      expect(calls.at(-1).allowed).toBe(false)
    },
  )

  test('waiters of mixed costs who all fit are asked for together', async () => {
    const limiter = world.limiter('redis', { limit: 1000, window: '1h' })
    const roundTrips = await roundTripsOf(limiter)
    const calls = Array.from({ length: 20 }, (_, cost) => acquire(limiter, { cost }))
    await runTo(0)
    expect(times(calls)).toEqual(Array(20).fill(0))
    expect(roundTrips).toHaveLength(2)
  })

  test('a slot that one frees reaches a waiter of the other within 25 ms', async () => {
    const [here, there] = pair({ algorithm: 'concurrency', limit: 1 })
    const held = await here.consume('a')
    const call = acquire(there)
    await runTo(101)
    await here.settle(held)
    await runTo(200)
    expect(call).toMatchObject({ at: 125, allowed: true })
  })

  test('a reset by one reaches a waiter of the other within 1 s', async () => {
    const [here, there] = pair({ limit: 1, window: '1h' })
    const calls = many(2, there)
    await runTo(100)
    await here.reset('a')
    await runTo(1100)
    expect(times(calls)).toEqual([0, 1000])
  })

  test.each([
    ['gcra', '200ms', [0, 5100, 5300]],
    ['leaky-bucket', '200ms', [0, 200, 5100]],
    ['leaky-bucket', '2s', [0, 5100, 7100]],
  ])('a block by one pauses the other: %s, one per %s, at %j', async (algorithm, window, expected) => {
    const [here, there] = pair({ algorithm, limit: 1, window })
    const calls = many(3, there)
    await runTo(100)
    await here.block('a', '5s')
    await runTo(8000)
    expect(times(calls)).toEqual(expected)
  })

  test('closing one gives its reserved turn to the other', async () => {
    const [here, there] = pair({ algorithm: 'leaky-bucket', limit: 1 })
    many(2, here)
    await runTo(100)
    await here.close()
    expect((await there.peek('a')).delayMs).toBe(900)
  })
})

test('a listener may close the limiter at a denial, with others still waiting', async () => {
  const limiter = world.limiter('memory', { limit: 1, window: '1h' })
  limiter.on('decision', ({ allowed }) => allowed || limiter.close())
  const calls = many(4, limiter, { maxWait: '1s' })
  await runTo(0)
  expect(calls.map((call) => call.allowed ?? call.error.name)).toEqual([
    true,
    false,
    'AbortError',
    'AbortError',
  ])
})

test('a long line whose waiters run out of time one by one is served, and none waits much too long', async () => {
  const limiter = world.limiter('memory', {
    algorithm: 'gcra',
    limit: 1000,
    window: '1s',
    burst: 1,
    fixedCost: 1,
  })
  const calls = Array.from({ length: 20_000 }, (_, i) =>
    acquire(limiter, { maxWait: `${Math.floor(i / 40)}ms` }),
  )
  await runTo(520)
  expect(calls.filter((call, i) => !(call.at <= Math.floor(i / 40) + 20))).toEqual([])
  expect(calls.filter((call) => call.allowed).length).toBeGreaterThanOrEqual(500)
})

test.each([
  [{ maxWait: 5 }, /maxWait/],
  [{ cost: -1 }, /cost/],
  [{ signal: new AbortController() }, /controller\.signal/],
  [{ timeout: '1s' }, /no such option/],
])('refuses the options %j', async (options, message) => {
  await expect(world.limiter('memory', {}).acquire('a', options)).rejects.toThrow(message)
})

test('an alarm for over 24 days from now does not ring at once', async () => {
  vi.useRealTimers()
  const alarm = new Alarm()
  const sleep = alarm.sleepUntil(performance.now() + 30 * 86_400_000).then(() => 'rang')
  const pause = new Promise((resolve) => setTimeout(resolve, 20, 'still asleep'))
  expect(await Promise.race([sleep, pause])).toBe('still asleep')
  alarm.ring()
})

test('groups count and keep what they hold while others empty and fill', () => {
  const groups = new Groups()
  for (let i = 0; i < 10; i++) groups.set(`group ${i}`, 'key', i)
  groups.set('group 9', 'second', 10)
  groups.delete('group 0', 'key')
  groups.delete('group 0', 'key')
  expect(groups.size).toBe(9)
  groups.set('group 0', 'key', 11)
  for (let i = 1; i < 10; i++) groups.delete(`group ${i}`, 'key')
  expect([groups.size, groups.get('group 0', 'key'), [...groups.valuesOf('group 1')]]).toEqual([2, 11, []])
  expect([groups.clear(), groups.size]).toEqual([[11, 10], 0])
})
