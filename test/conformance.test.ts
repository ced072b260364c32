import { randomUUID } from 'node:crypto'
import { beforeEach, describe, expect, test } from 'vitest'
import { passes, START, STORES, useStores } from './support/stores.js'
import { until } from './support/until.js'

const world = useStores()
const WINDOWS = ['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter']
const AT_ONCE = [...WINDOWS, 'token-bucket', 'gcra']
const DAY = 86_400_000

describe.each(STORES)('on %s', (store) => {
  const limiterOf = (options) => world.limiter(store, options)

  describe.each(AT_ONCE)('%s', (algorithm) => {
    const limited = (limit, more = {}) => limiterOf({ algorithm, limit, window: '1m', ...more })

    test('with a limit of 1 the first passes, with 0 left', async () => {
      const limiter = limited(1)
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, limit: 1, remaining: 0, delayMs: 0 })
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, reason: 'limit', rule: 'default' })
      expect((await limiter.consume('b')).allowed).toBe(true)
    })

    test('of 50 at one instant, exactly the limit of 10 pass', async () => {
      expect(await passes(limited(10), 50)).toBe(10)
    })

    test('with 2 left, a cost of 5 is denied and a cost of 2 then passes', async () => {
      const limiter = limited(10)
      await limiter.consume('a', { cost: 8 })
      expect(await limiter.consume('a', { cost: 5 })).toMatchObject({ allowed: false, remaining: 2 })
      expect(await limiter.consume('a', { cost: 2 })).toMatchObject({ allowed: true, remaining: 0 })
    })

    test('a cost that can never fit has no retry time', async () => {
      const decision = await limited(10).consume('a', { cost: 11 })
      expect(decision).toMatchObject({ allowed: false, reason: 'too-costly', remaining: 10 })
      expect(decision).not.toHaveProperty('retryAfterMs')
    })

    test('a limit of 0 denies everything', async () => {
      const limiter = limited(0)
      for (const cost of [0, 1]) {
        const decision = await limiter.consume('a', { cost })
        expect(decision).toMatchObject({ allowed: false, reason: 'limit', limit: 0, remaining: 0 })
        expect(decision).not.toHaveProperty('retryAfterMs')
      }
    })

    test('a peek and a cost of 0 charge nothing', async () => {
      const limiter = limited(2)
      await limiter.consume('a')
      expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 1 })
      expect(await limiter.peek('a', { cost: 2 })).toMatchObject({ allowed: false, remaining: 1 })
      expect(await limiter.consume('a', { cost: 0 })).toMatchObject({ allowed: true, remaining: 1 })
      expect(await passes(limiter, 3)).toBe(1)
    })

    test('a reset forgets one key, and its remembered denial', async () => {
      const limiter = limited(2)
      await Promise.all([passes(limiter, 3, 'a'), passes(limiter, 3, 'b')])
      expect(await limiter.reset('a')).toEqual({ degraded: false })
      expect([await passes(limiter, 3, 'a'), await passes(limiter, 3, 'b')]).toEqual([2, 0])
    })

    test('a named rule raised from 2 to 6, after 2 allowed and 10 denied, passes 4 more', async () => {
      const policy = (limit) => ({ rules: { api: { algorithm, limit, window: '1m' } } })
      const limiter = limiterOf(policy(2))
      expect(await passes(limiter, 12)).toBe(2)
      limiter.setPolicy(policy(6))
      expect(await passes(limiter, 12)).toBe(4)
    })

    test('a lowered limit applies at once, and the wait does not grow with the ratio', async () => {
      const policy = (limit) => ({ rules: { api: { algorithm, limit, window: '1m' } } })
      const limiter = limiterOf(policy(1000))
      await limiter.consume('a', { cost: 1000 })
      limiter.setPolicy(policy(10))
      const { retryAfterMs } = await limiter.consume('a')
      expect(retryAfterMs).toBe(algorithm === 'sliding-counter' ? 119_401 : 60_000)
      world.advance(retryAfterMs)
      expect((await limiter.consume('a')).allowed).toBe(true)
    })

    test('a clock that steps back grants nothing twice', async () => {
      const limiter = limited(5)
      world.at(61_000)
      expect(await passes(limiter, 3)).toBe(3)
      world.at(1000)
      expect(await passes(limiter, 9)).toBe(2)
      world.at(61_000)
      expect(await passes(limiter, 9)).toBe(0)
    })

    test('counts to 10^12 exactly', async () => {
      const limiter = limiterOf({ algorithm, limit: 1e12, window: '366d' })
      expect((await limiter.consume('a', { cost: 1e12 - 1 })).remaining).toBe(1)
      expect(await passes(limiter, 2)).toBe(1)
    })
  })

  describe('worked values', () => {
    test('sliding counter: 42 before and 18 now, 15 s in, weigh 49.5 of 50', async () => {
      const limiter = limiterOf({ algorithm: 'sliding-counter', limit: 50, window: '1m' })
      await limiter.consume('a', { cost: 42 })
      world.at(75_000)
      expect(await limiter.consume('a', { cost: 18 })).toMatchObject({
        allowed: true,
        remaining: 1,
        resetMs: 45_000,
      })
      expect(await passes(limiter, 5)).toBe(1)
    })

    test('sliding counter: with the last window full and 12 used at 12 s, the wait is short', async () => {
      const limiter = limiterOf({ algorithm: 'sliding-counter', limit: 60, window: '1m' })
      await limiter.consume('a', { cost: 60 })
      world.at(72_000)
      expect(await passes(limiter, 12)).toBe(12)
      expect((await limiter.consume('a')).retryAfterMs).toBe(1)
    })

    test.each([
      ['fixed-window', 20],
      ['sliding-log', 10],
      ['rolling-window', 10],
    ])('across a window edge, %s admits %i for a limit of 10', async (algorithm, total) => {
      const limiter = limiterOf({ algorithm, limit: 10, window: '1s' })
      world.at(990)
      const before = await passes(limiter, 15)
      world.at(1010)
      expect(before + (await passes(limiter, 15))).toBe(total)
    })

    test.each(['sliding-log', 'rolling-window'])(
      '%s frees each unit exactly a window later',
      async (algorithm) => {
        const limiter = limiterOf({ algorithm, limit: 60, window: '1m' })
        for (const [ms, cost] of [
          [0, 10],
          [100, 20],
          [200, 30],
        ]) {
          world.at(ms)
          await limiter.consume('a', { cost })
        }
        const waits = []
        for (const cost of [10, 11, 30, 31]) waits.push((await limiter.consume('a', { cost })).retryAfterMs)
        expect(waits).toEqual([59_800, 59_900, 59_900, 60_000])
        world.at(60_000)
        expect(await limiter.peek('a')).toMatchObject({ remaining: 10, resetMs: 100 })
      },
    )

    test('above a limit of 60, the rolling window frees a unit at most 1/60 of a window late', async () => {
      const limiter = limiterOf({ limit: 61, window: '1m' })
      for (const ms of [0, 999, 1000]) {
        world.at(ms)
        await limiter.consume('a')
      }
      world.at(60_998)
      expect((await limiter.peek('a')).remaining).toBe(58)
      world.at(60_999)
      expect((await limiter.peek('a')).remaining).toBe(60)
    })

    test.each(['token-bucket', 'gcra'])(
      '%s holds `burst`, starts full, and refills without drift',
      async (algorithm) => {
        const limiter = limiterOf({ algorithm, limit: 3, window: '1s', burst: 5 })
        expect(await passes(limiter, 9)).toBe(5)
        const times = []
        for (let i = 0; i < 6; i++) {
          world.advance((await limiter.consume('a')).retryAfterMs)
          expect(await limiter.consume('a')).toMatchObject({ allowed: true, limit: 5, remaining: 0 })
          times.push(world.now - START)
        }
        expect(times).toEqual([334, 667, 1000, 1334, 1667, 2000])
      },
    )

    test.each([
      [1, '365d', 365 * DAY],
      [1e9, '1m', 1],
      [999_999_999_989, '366d', 1],
    ])('a bucket of %i per %s is exact', async (limit, window, retryAfterMs) => {
      const limiter = limiterOf({ algorithm: 'gcra', limit, window })
      const { resetMs } = await limiter.consume('a', { cost: limit })
      expect((await limiter.consume('a')).retryAfterMs).toBe(retryAfterMs)
      const elapsed = Math.floor(resetMs / 7)
      world.advance(elapsed)
      expect((await limiter.peek('a')).remaining).toBe(
        Number((BigInt(elapsed) * BigInt(limit)) / BigInt(resetMs)),
      )
    })

    test('five queued at 10 a second leave 100 ms apart, and the rest are denied', async () => {
      const limiter = limiterOf({ algorithm: 'leaky-bucket', limit: 10, window: '1s', burst: 4 })
      const decisions = await Promise.all(Array.from({ length: 6 }, () => limiter.consume('a')))
      expect(decisions.map(({ allowed, delayMs, remaining }) => [allowed, delayMs, remaining])).toEqual([
        [true, 0, 4],
        [true, 100, 3],
        [true, 200, 2],
        [true, 300, 1],
        [true, 400, 0],
        [false, 0, 0],
      ])
      expect(decisions[5].retryAfterMs).toBe(100)
    })

    test('a queue denies what would wait over maxDelay', async () => {
      const limiter = limiterOf({ algorithm: 'leaky-bucket', limit: 10, window: '1s', maxDelay: '250ms' })
      expect(await passes(limiter, 9)).toBe(3)
      expect(await limiter.consume('a')).toMatchObject({ remaining: 0, retryAfterMs: 50 })
    })

    test('a month is the UTC calendar month, leap years included', async () => {
      const limiter = limiterOf({ algorithm: 'fixed-window', limit: 1, window: 'month' })
      for (const year of [2031, 2032, 2100, 2400]) {
        for (let month = 0; month < 12; month++) {
          const [first, next] = [Date.UTC(year, month), Date.UTC(year, month + 1)]
          world.at(first - START)
          expect(await limiter.consume('a')).toMatchObject({ allowed: true, resetMs: next - first })
          world.at(next - 1 - START)
          expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 })
          expect((await limiter.peek('b')).resetMs).toBe(1)
        }
      }
    })
  })

  describe('several rules', () => {
    test.each([...AT_ONCE, 'leaky-bucket'])(
      'a denied request is charged to none, with %s beside',
      async (algorithm) => {
        const tenant = { by: 'tenant', limit: 10, window: '1s', algorithm }
        const user = { by: 'user', limit: 1, window: '1m' }
        for (const rules of [
          { tenant, user },
          { user, tenant },
        ]) {
          const limiter = limiterOf({ rules })
          expect(await passes(limiter, 5, { user: 1, tenant: 1 })).toBe(1)
          const { rules: results } = await limiter.peek({ user: 2, tenant: 1 })
          expect(results.find(({ rule }) => rule === 'tenant').remaining).toBe(
            algorithm === 'leaky-bucket' ? 10 : 9,
          )
        }
      },
    )

    test('the decision speaks for the rule with least left, or with the longest wait', async () => {
      const limiter = limiterOf({
        rules: { second: { limit: 1, window: '1s' }, minute: { limit: 2, window: '1m' } },
      })
      expect((await limiter.consume('a')).rule).toBe('second')
      world.at(1000)
      await limiter.consume('a')
      expect({ ...(await limiter.consume('a')) }).toStrictEqual({
        allowed: false,
        reason: 'limit',
        subject: 'a',
        rule: 'minute',
        limit: 2,
        remaining: 0,
        resetMs: 59_000,
        retryAfterMs: 59_000,
        delayMs: 0,
        degraded: false,
        rules: [
          {
            rule: 'second',
            allowed: false,
            used: 1,
            limit: 1,
            remaining: 0,
            resetMs: 1000,
            retryAfterMs: 1000,
          },
          {
            rule: 'minute',
            allowed: false,
            used: 2,
            limit: 2,
            remaining: 0,
            resetMs: 59_000,
            retryAfterMs: 59_000,
          },
        ],
      })
    })

    test('fixedCost limits requests beside tokens', async () => {
      const limiter = limiterOf({
        rules: { requests: { limit: 3, window: '1m', fixedCost: 1 }, tokens: { limit: 1000, window: '1m' } },
      })
      const { rules } = await limiter.consume('a', { cost: 400 })
      expect(rules.map(({ remaining }) => remaining)).toEqual([2, 600])
    })

    test('reset asks which rule, and touches only that one', async () => {
      const limiter = limiterOf({ rules: { a: { limit: 5, window: '1m' }, b: { limit: 5, window: '1m' } } })
      await limiter.consume('x', { cost: 3 })
      await expect(limiter.reset('x')).rejects.toThrow('rule is missing: name one of a, b')
      await expect(limiter.reset('x', { rule: 'c' })).rejects.toThrow("rule is 'c': name one of a, b")
      await limiter.reset('x', { rule: 'b' })
      expect((await limiter.peek('x')).rules.map(({ remaining }) => remaining)).toEqual([2, 5])
    })
  })

  describe('keys', () => {
    /** How many of the subjects pass a limit of 1: the number of counters that they use. */
    async function counters(options, subjects) {
      const limiter = limiterOf({ limit: 1, window: '1m', ...options })
      const decisions = await Promise.all(subjects.map((subject) => limiter.consume(subject)))
      return decisions.filter(({ allowed }) => allowed).length
    }

    test('values never run together, whatever characters they hold', async () => {
      const texts = [
        'a',
        'a|b',
        'b',
        'a%007cb',
        '|',
        ':',
        '{x}',
        '~1.2.3.4',
        '#',
        '\0',
        '\r\n',
        '\ud800',
        '\ud801',
        '\ufffd',
        'é',
      ]
      const subjects = texts.flatMap((user) => texts.map((tenant) => ({ user, tenant })))
      expect(await counters({ by: ['user', 'tenant'] }, [...subjects, ...subjects])).toBe(subjects.length)
    })

    test('long values are told apart', async () => {
      const long = 'x'.repeat(100_000)
      expect(await counters({}, [`${long}1`, `${long}2`, `${long}1`])).toBe(2)
    })

    test('a number, its text and a string subject are one value', async () => {
      expect(await counters({ by: 'user' }, [{ user: 42 }, { user: '42' }, { user: 42n }, '42'])).toBe(1)
    })

    test('user 42 and tenant 42 are independent', async () => {
      const rule = (by) => ({ by, limit: 1, window: '1m', optional: true })
      const limiter = limiterOf({ rules: { user: rule('user'), tenant: rule('tenant') } })
      expect(await passes(limiter, 2, { user: 42 })).toBe(1)
      expect(await passes(limiter, 2, { tenant: 42 })).toBe(1)
    })

    test.each([
      ['2001:db8:0:1::1', '2001:DB8:0:1:ffff::2', 1],
      ['2001:db8:0:1::1', '2001:db8:0:2::1', 2],
      ['[2001:db8::1]:443', '2001:db8::2%eth0', 1],
      ['1.2.3.4:5000', '1.2.3.4:5001', 1],
      ['::ffff:1.2.3.4', '1.2.3.4', 1],
      ['::ffff:102:304', '1.2.3.4', 1],
      ['::ffff:1.2.3.4', '::ffff:1.2.3.5', 2],
    ])('%s and %s are %i client(s)', async (first, second, clients) => {
      expect(await counters({ by: 'ip' }, [{ ip: first }, { ip: second }])).toBe(clients)
    })

    test('ipv6Prefix sets the size of a client', async () => {
      const subjects = ['2001:db8:0:100::1', '2001:db8:0:1ff::1', '2001:db8:0:200::1'].map((ip) => ({ ip }))
      expect(await counters({ ipv6Prefix: 56 }, subjects)).toBe(2)
      expect(await counters({ ipv6Prefix: 128 }, subjects)).toBe(3)
    })

    test('a caller without the attribute is counted by address, apart from real values', async () => {
      const anonymous = [{ ip: '1.1.1.1' }, { ip: '1.1.1.1', user: '' }, { ip: '2.2.2.2', user: null }]
      expect(await counters({ by: 'user' }, [...anonymous, { user: '1.1.1.1' }, { user: '~1.1.1.1' }])).toBe(
        4,
      )
    })

    test('with no address either, consume rejects and names the attribute', async () => {
      const attempt = limiterOf({ by: 'user' }).consume({ tenant: 'acme' })
      await expect(attempt).rejects.toThrow(TypeError)
      await expect(attempt).rejects.toThrow("the attribute 'user' is missing")
    })

    test('an optional rule skips such a caller, and nothing is counted', async () => {
      const decision = await limiterOf({ by: 'user', optional: true }).consume({ ip: '1.1.1.1' })
      expect({ ...decision }).toStrictEqual({
        allowed: true,
        subject: { ip: '1.1.1.1' },
        delayMs: 0,
        degraded: false,
        rules: [],
      })
    })

    test("'global' counts everyone together, and a function gets the subject", async () => {
      expect(await counters({ by: 'global' }, ['a', 'b', { user: 1 }])).toBe(1)
      const by = ({ email }) => email.toLowerCase()
      expect(await counters({ by }, [{ email: 'A@x' }, { email: 'a@x' }, { email: 'b@x' }])).toBe(2)
    })
  })
})

describe('limiters on one Redis', () => {
  function pairOf(...options) {
    const prefix = randomUUID()
    return options.map((each) => world.limiter('redis', { prefix, ...each }))
  }

  test('share when they are equal', async () => {
    const [one, two] = pairOf({ limit: 3, window: '1m' }, { limit: 3, window: '60s' })
    expect([await passes(one, 2), await passes(two, 2)]).toEqual([2, 1])
  })

  test.each([
    [{ limit: 1, window: '1s' }, { limit: 100, window: '30s' }, 100],
    [{ limit: 1, window: '1m' }, { limit: 2, window: '1m' }, 2],
    [{ limit: 1, window: '1m', name: 'a' }, { limit: 1, window: '1m', name: 'b' }, 1],
    [{ limit: 1, window: '1m', name: 'a' }, { limit: 1, window: '1h', name: 'a' }, 1],
    [
      { limit: 1, window: '1m', name: 'a', by: 'user' },
      { limit: 1, window: '1m', name: 'a', by: 'tenant' },
      1,
    ],
  ])('stay apart: %o and %o', async (first, second, limit) => {
    const [one, two] = pairOf(first, second)
    expect([await passes(one, 2), await passes(two, 101)]).toEqual([1, limit])
  })
})

async function scriptCallsIn(work) {
  await world.redis.config('RESETSTAT')
  await work()
  const counts = (await world.redis.info('commandstats')).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)
  return [...counts].reduce((sum, [, calls]) => sum + Number(calls), 0)
}

/** Until a new limiter has made its rules known and has looked for older data, which follows its first request. */
const afterStartUp = () => until(async () => (await scriptCallsIn(() => world.redis.ping())) === 0)

describe('remembered denials', () => {
  // So that a new limiter's one look for older data sees the whole of Redis.
  beforeEach(() => world.redis.flushall())

  async function scriptCalls(work) {
    await afterStartUp()
    return scriptCallsIn(work)
  }

  test('a flood costs Redis one call a second, and its retry time stays true', async () => {
    const limiter = world.limiter('redis', { limit: 1, window: '1m' })
    await passes(limiter, 2)
    const calls = await scriptCalls(async () => {
      for (let ms = 10; ms <= 3000; ms += 10) {
        world.at(ms)
        expect((await limiter.consume('a')).retryAfterMs).toBe(60_000 - ms)
      }
    })
    expect(calls).toBe(3)
  })

  test('several rules take one round trip, and so do the requests of one turn', async () => {
    const rule = (algorithm) => ({ algorithm, limit: 100, window: '1m' })
    const limiter = world.limiter('redis', {
      rules: { a: rule('gcra'), b: rule('sliding-log'), c: rule('fixed-window') },
    })
    await limiter.consume('a')
    expect(await scriptCalls(() => passes(limiter, 5))).toBe(1)
  })
})

describe('a large batch, which overwrites values in place', () => {
  const keys = Array.from({ length: 100 }, (_, i) => `key ${i}`)
  const round = (limiter) => Promise.all(keys.map((key) => limiter.consume(key)))

  test.each([...AT_ONCE, 'leaky-bucket'])('decides %s as the in-process store does', async (algorithm) => {
    const pair = STORES.map((store) => world.limiter(store, { algorithm, limit: 70, window: '1m' }))
    for (const gap of [0, 0, 1, 300, 900, 0, 5, 59_000, 2, 2000, 70_000, 1]) {
      world.advance(gap)
      const [expected, actual] = await Promise.all(pair.map(round))
      expect(actual).toEqual(expected)
    }
  })

  test('still gives every key its expiry back', async () => {
    // Keys take turns by the batch's serial, and a search for older data would use up some serials.
    await world.redis.flushall()
    const limiter = world.limiter('redis', { prefix: 'large', limit: 70, window: '1m' })
    await round(limiter)
    await afterStartUp()
    const stored = await world.redis.keys('large:????????=*')
    await Promise.all(stored.map((key) => world.redis.persist(key)))
    for (let i = 0; i < 16; i++) await round(limiter)
    expect(stored).toHaveLength(100)
    expect(await Promise.all(stored.map((key) => world.redis.pttl(key)))).not.toContain(-1)
  })
})
