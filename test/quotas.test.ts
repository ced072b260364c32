import { describe, expect, test, vi } from 'vitest'
import { createLimiter } from '../src/index.js'
import { passes, RATE_ALGORITHMS, START, STORES, useStores } from './support/stores.js'

const world = useStores()
const HOUR = 3_600_000
const DAY = 24 * HOUR
const hourly = (limit, rest = {}) => ({ by: 'user', limit, window: '1h', algorithm: 'fixed-window', ...rest })
const usedOf = (entries) => Object.fromEntries(entries.map(({ rule, used }) => [rule, used]))
const ada = { user: 'ada' }

const perCustomer = {
  name: 'calls',
  by: 'user',
  limit: { from: 'quota' },
  window: 'month',
  anchor: { from: 'since' },
  timeZone: { from: 'zone' },
}

describe.each(STORES)('%s', (store) => {
  describe('periods', () => {
    // The start is midnight on Wednesday, 1 January 2031.
    test.each([
      [{ window: 'day' }, DAY],
      [{ window: 'week' }, 5 * DAY],
      [{ window: 'month' }, 31 * DAY],
      [{ window: 'year' }, 365 * DAY],
      [{ window: 'day', timeZone: 'Asia/Kolkata' }, 18.5 * HOUR],
      [{ window: 'month', anchor: '2030-07-15T10:00:00Z', timeZone: 'Europe/Berlin' }, 14 * DAY + 11 * HOUR],
    ])('%j ends after %i ms, to the millisecond', async (rule, lengthMs) => {
      const limiter = world.limiter(store, { limit: 2, ...rule })
      expect(await passes(limiter, 2)).toBe(2)
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: lengthMs })
      world.at(lengthMs - 1)
      expect(await passes(limiter, 1)).toBe(0)
      world.at(lengthMs)
      expect(await passes(limiter, 3)).toBe(2)
    })

    test('each caller has their own limit, anchor and zone', async () => {
      const limiter = world.limiter(store, perCustomer)
      const decisions = await Promise.all([
        limiter.consume({ user: 'a', quota: 5, since: new Date('2030-03-10T00:00Z') }),
        limiter.consume({ user: 'b', quota: '7', zone: 'America/New_York' }),
        limiter.consume({ user: 'c', quota: 9n, since: null }),
        limiter.consume({ user: 'd', quota: 'unlimited' }),
      ])
      expect(decisions.map(({ allowed, limit, resetMs }) => [allowed, limit, resetMs])).toEqual([
        [true, 5, 9 * DAY],
        [true, 7, 5 * HOUR],
        [true, 9, 31 * DAY],
        [true, undefined, undefined],
      ])
    })

    test('a changed anchor or zone keeps the running count, and applies after it', async () => {
      const limiter = world.limiter(store, perCustomer)
      await passes(limiter, 2, { ...ada, quota: 2, since: '2030-01-10' })
      world.at(5 * DAY)
      const moved = { ...ada, quota: 2, since: '2031-01-05', zone: 'Asia/Tokyo' }
      expect(await limiter.consume(moved)).toMatchObject({ allowed: false, retryAfterMs: 4 * DAY })
      world.at(9 * DAY)
      expect(await limiter.consume(moved)).toMatchObject({ remaining: 1, resetMs: 26 * DAY - 9 * HOUR })
    })

    test('an override may give a period, or a duration in place of one', async () => {
      const overrides = [
        { when: { plan: 'trial' }, limit: 1, window: 'week' },
        { when: { plan: 'demo' }, limit: 1, window: '1h' },
      ]
      const limiter = world.limiter(store, {
        by: 'user',
        limit: 9,
        window: 'day',
        timeZone: 'Europe/Berlin',
        overrides,
      })
      const resetOf = async (plan) => (await limiter.consume({ ...ada, plan })).resetMs
      expect([await resetOf('pro'), await resetOf('trial'), await resetOf('demo')]).toEqual([
        23 * HOUR,
        5 * DAY - HOUR,
        HOUR,
      ])
    })
  })

  describe('units', () => {
    const rules = {
      requests: hourly(10),
      input: hourly(1000, { unit: 'input' }),
      output: hourly(500, { unit: 'output' }),
    }

    test('a number speaks to rules without a unit, and an object to those with one', async () => {
      const limiter = world.limiter(store, { rules })
      const first = await limiter.consume(ada, { cost: { input: 400, output: 100 } })
      expect(usedOf(first.rules)).toEqual({ requests: 1, input: 400, output: 100 })
      const second = await limiter.consume(ada, { cost: 3 })
      expect(usedOf(second.rules)).toEqual({ requests: 4, input: 400, output: 100 })
      await limiter.settle(first, { input: 700 })
      await limiter.settle(second, 2)
      expect(usedOf(await limiter.usage(ada))).toEqual({ requests: 3, input: 700, output: 100 })
    })

    test('each is settled on its own, once', async () => {
      const limiter = world.limiter(store, { rules })
      const decision = await limiter.consume(ada, { cost: { input: 400 } })
      await limiter.settle(decision, { input: 30 })
      await limiter.settle(decision, { input: 999, output: 70 })
      expect(usedOf(await limiter.usage(ada))).toEqual({ requests: 1, input: 30, output: 70 })
    })

    test.each(RATE_ALGORITHMS)(
      'one that the cost leaves out denies once nothing is left, until the retry time: %s',
      async (algorithm) => {
        const rule = hourly(100, {
          unit: 'tokens',
          algorithm,
          maxDelay: algorithm === 'leaky-bucket' ? '0s' : undefined,
        })
        const limiter = world.limiter(store, rule)
        const decision = await limiter.consume(ada)
        expect(decision).toMatchObject({ allowed: true, rules: [{ used: 0 }] })
        await limiter.settle(decision, { tokens: 100 })
        const { reason, retryAfterMs } = await limiter.consume(ada)
        expect(reason).toBe('limit')
        world.at(retryAfterMs - 1)
        expect(await passes(limiter, 1, ada)).toBe(0)
        world.at(retryAfterMs)
        expect(await passes(limiter, 3, ada)).toBe(3)
      },
    )

    test('a cost of 0 that is spelled out needs nothing to be left', async () => {
      const limiter = world.limiter(store, hourly(100, { unit: 'tokens' }))
      await limiter.consume(ada, { cost: { tokens: 100 } })
      expect([await passes(limiter, 1, ada), await passes(limiter, 1, ada, { cost: { tokens: 0 } })]).toEqual(
        [0, 1],
      )
    })

    test('callers of acquire wait for the unit that is short, and each is charged their own cost', async () => {
      const limiter = world.limiter(store, { rules })
      const first = await limiter.acquire(ada, { cost: { input: 1000 } })
      const waiting = [{ input: 300 }, { input: 300, output: 7 }, {}].map((cost) =>
        limiter.acquire(ada, { cost }),
      )
      expect(await limiter.acquire(ada, { cost: { input: 1 }, maxWait: '1m' })).toMatchObject({
        allowed: false,
        rule: 'input',
      })
      await limiter.settle(first, { input: 100 })
      expect((await Promise.all(waiting)).map((decision) => usedOf(decision.rules))).toEqual([
        { requests: 2, input: 400, output: 0 },
        { requests: 3, input: 700, output: 7 },
        { requests: 4, input: 700, output: 7 },
      ])
    })

    test('a plain number is refused where it could settle nothing', async () => {
      const limiter = world.limiter(store, hourly(1000, { unit: 'tokens' }))
      const decision = await limiter.consume(ada)
      await expect(limiter.settle(decision, 700)).rejects.toThrow('as in { tokens: 700 }')
      await limiter.settle(decision, { tokens: 700 })
      expect(await limiter.usage(ada)).toMatchObject([{ used: 700 }])
    })

    test('an unknown unit or a bad amount is an error, and changes nothing', async () => {
      const limiter = world.limiter(store, { rules })
      await expect(limiter.consume(ada, { cost: { imput: 1 } })).rejects.toThrow(/cost\.imput.*input, output/)
      const decision = await limiter.consume(ada, { cost: { input: 5 } })
      await expect(limiter.settle(decision, { input: 1, tokens: 1 })).rejects.toThrow(/actualCost\.tokens/)
      await expect(limiter.settle(decision, { input: 1, output: 0.5 })).rejects.toThrow(
        /actualCost\.output is 0.5/,
      )
      expect(usedOf(await limiter.usage(ada))).toEqual({ requests: 1, input: 5, output: 0 })
    })
  })

  describe('usage', () => {
    test('charges nothing, and shows debt', async () => {
      const limiter = world.limiter(store, perCustomer)
      const subject = { ...ada, quota: 10, since: null, zone: null }
      const entry = { rule: 'calls', limit: 10, resetMs: 31 * DAY }
      expect(await limiter.usage(subject)).toEqual([{ ...entry, used: 0, remaining: 10 }])
      await limiter.settle(await limiter.consume(subject), 25)
      expect(await limiter.usage(subject, { rule: 'calls' })).toEqual([{ ...entry, used: 25, remaining: 0 }])
    })

    test('does not guess when a period ends', async () => {
      const limiter = world.limiter(store, perCustomer)
      expect(await limiter.usage(ada)).toStrictEqual([{ rule: 'calls', used: 0 }])
      await limiter.consume({ ...ada, quota: 10, since: '2020-05-11' })
      expect(await limiter.usage(ada)).toStrictEqual([{ rule: 'calls', used: 1, resetMs: 10 * DAY }])
    })

    test('shows no limit or lockout that does not hold for the caller', async () => {
      const rules = { api: hourly({ from: 'quota' }) }
      const limiter = world.limiter(store, { rules, exempt: [{ plan: 'staff' }] })
      await limiter.block(ada, '1h')
      for (const rest of [{ quota: 5, plan: 'staff' }, { quota: 'unlimited' }]) {
        expect(await limiter.usage({ ...ada, ...rest })).toStrictEqual([
          { rule: 'api', used: 0, resetMs: HOUR },
        ])
      }
    })

    test('marks a dry run, as its threshold event does', async () => {
      const limiter = world.limiter(store, hourly(1, { dryRun: true, notifyAt: [1] }))
      const listener = vi.fn()
      await limiter.on('threshold', listener).consume(ada)
      expect(listener.mock.calls).toMatchObject([[{ used: 1, dryRun: true }]])
      expect(await limiter.usage(ada)).toMatchObject([{ used: 1, dryRun: true }])
    })

    test('shows a lockout beside the count, and starts none', async () => {
      const limiter = world.limiter(store, { name: 'api', ...hourly(2), blockFor: '5m' })
      await limiter.settle(await limiter.consume(ada), 3)
      const entry = { rule: 'api', used: 3, limit: 2, remaining: 0, resetMs: HOUR }
      expect(await limiter.usage(ada)).toEqual([entry])
      await limiter.consume(ada)
      expect(await limiter.usage(ada)).toEqual([{ ...entry, blockedMs: 300_000 }])
    })

    test('covers the rules whose `by` the subject supplies, on any route', async () => {
      const limiter = world.limiter(store, {
        rules: {
          perIp: hourly(5, { by: 'ip' }),
          perUser: hourly(5),
          free: hourly(5, { when: { plan: 'free' } }),
          search: hourly(5, { when: { endpoint: 'search' } }),
        },
        routes: { chat: { rules: { perUser: { limit: 7 }, chats: hourly(9) } } },
      })
      await limiter.consume({ ...ada, ip: '192.0.2.1', endpoint: 'chat' })
      expect(usedOf(await limiter.usage({ ...ada, plan: 'pro' }))).toEqual({
        perUser: 0,
        search: 0,
        chats: 1,
      })
      expect(await limiter.usage({ ...ada, endpoint: 'chat' }, { rule: 'perUser' })).toMatchObject([
        { used: 1, limit: 7 },
      ])
      expect(usedOf(await limiter.usage({ ip: '192.0.2.1' }))).toEqual({ perIp: 1 })
      await expect(limiter.usage(ada, { rule: 'perIp' })).rejects.toThrow(/attribute 'ip' is missing/)
      await expect(limiter.usage(ada, { rule: 'nope' })).rejects.toThrow(/rule is 'nope'/)
    })

    test.each([
      ['an attribute', { limit: { from: 'quota' } }],
      ['a function', { limit: ({ quota }) => quota }],
      [
        'an override',
        {
          overrides: [
            { when: { user: 'bob', plan: 'pro' }, limit: 1 },
            { when: { quota: 9 }, limit: 9 },
          ],
        },
      ],
    ])('does not guess a limit that depends on %s', async (_what, rule) => {
      const limiter = world.limiter(store, hourly(3, rule))
      await passes(limiter, 4, { ...ada, quota: 9 })
      const entry = { rule: 'default', used: 4, resetMs: HOUR }
      expect(await limiter.usage(ada)).toEqual([entry])
      expect(await limiter.usage({ ...ada, quota: 9 })).toEqual([{ ...entry, limit: 9, remaining: 5 }])
    })

    test('does not guess which window counts', async () => {
      const limiter = world.limiter(
        store,
        hourly(3, { overrides: [{ when: { plan: 'pro' }, limit: 9, window: '1d' }] }),
      )
      await expect(limiter.usage(ada, { rule: 'default' })).rejects.toThrow(/attribute 'plan' is missing/)
    })
  })

  describe('notifyAt', () => {
    function watched(options) {
      const limiter = world.limiter(store, options)
      const events = []
      limiter.on('threshold', (event) => events.push(event))
      return { limiter, events }
    }

    test('the charge that reaches a mark emits, once a period', async () => {
      const { limiter, events } = watched(hourly(100, { notifyAt: [1, 0.07] }))
      await passes(limiter, 120, ada)
      const event = { rule: 'default', limit: 100, subject: ada }
      expect(events).toEqual([
        { ...event, threshold: 0.07, used: 7 },
        { ...event, threshold: 1, used: 100 },
      ])
      world.at(HOUR)
      await limiter.peek(ada, { cost: 50 })
      await limiter.acquire(ada, { cost: 100 })
      expect(events.slice(2).map(({ threshold }) => threshold)).toEqual([0.07, 1])
    })

    test('so does a settlement', async () => {
      const { limiter, events } = watched(hourly(100, { unit: 'tokens', notifyAt: [0.5, 0.8] }))
      await limiter.settle(await limiter.consume(ada, { cost: { tokens: 60 } }), { tokens: 130 })
      expect(events.map(({ threshold, used }) => [threshold, used])).toEqual([
        [0.5, 60],
        [0.8, 130],
      ])
    })

    test('a request that another rule denies crosses nothing', async () => {
      const { limiter, events } = watched({
        rules: { quota: hourly(2, { notifyAt: [1] }), burst: hourly(1, { window: '1s' }) },
      })
      await passes(limiter, 5, ada)
      expect(events).toEqual([])
      world.at(1000)
      await passes(limiter, 5, ada)
      expect(events).toMatchObject([{ rule: 'quota', used: 2 }])
    })
  })

  describe('observe', () => {
    const spent = new Response(null, { headers: { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '90' } })

    test('holds the key until the reset when nothing is left', async () => {
      const limiter = world.limiter(store, hourly(100))
      await limiter.observe('a', {
        statusCode: 200,
        headers: { 'x-ratelimit-remaining': '1', 'x-ratelimit-reset': '90' },
      })
      expect(await passes(limiter, 1)).toBe(1)
      expect(await limiter.observe('a', spent)).toEqual({ blockedMs: 90_000, degraded: false })
      expect(await limiter.acquire('a', { maxWait: '1m' })).toMatchObject({
        allowed: false,
        retryAfterMs: 90_000,
      })
      world.at(90_000)
      expect(await limiter.acquire('a')).toMatchObject({ allowed: true, remaining: 98 })
    })

    test("needs only the key, not the caller's limit", async () => {
      const limiter = world.limiter(store, perCustomer)
      expect(await limiter.observe(ada, spent)).toEqual({ blockedMs: 90_000, degraded: false })
      expect(await limiter.consume({ ...ada, quota: 5 })).toMatchObject({ retryAfterMs: 90_000 })
    })

    test('holds a string under an optional rule, and falls to a wider rule for a caller whom it skips', async () => {
      const rules = { all: hourly(100, { by: 'global' }), each: hourly(10, { optional: true }) }
      const limiter = world.limiter(store, { rules })
      await limiter.observe('a', spent)
      expect([await passes(limiter, 1, 'a'), await passes(limiter, 1, 'b')]).toEqual([0, 1])
      await limiter.observe({}, spent)
      expect(await passes(limiter, 1, 'b')).toBe(0)
    })

    test('holds no other caller, unless it is given their shared rule', async () => {
      const limiter = world.limiter(store, {
        rules: { all: hourly(100, { by: 'global' }), each: hourly(10) },
      })
      await limiter.observe(ada, spent)
      expect([await passes(limiter, 1, ada), await passes(limiter, 1, { user: 'bob' })]).toEqual([0, 1])
      await limiter.observe(ada, spent, { rule: 'all' })
      expect(await passes(limiter, 1, { user: 'bob' })).toBe(0)
      await expect(limiter.observe(ada, 429)).rejects.toThrow('the response is 429')
    })
  })
})

test('servers whose clocks are a minute apart put a request near an edge in the same period', async () => {
  const options = { prefix: 'skew', name: 'calls', limit: 5, window: 'day', timeZone: 'Asia/Kathmandu' }
  const edgeMs = 18.25 * HOUR
  const servers = [-30_000, 30_000].map((skewMs) => ({ skewMs, limiter: world.limiter('redis', options) }))
  for (const [atMs, resetMs] of [
    [edgeMs - 1, 1],
    [edgeMs, DAY],
  ]) {
    world.at(atMs)
    for (const { skewMs, limiter } of servers) {
      vi.spyOn(Date, 'now').mockReturnValue(START + atMs + skewMs)
      expect((await limiter.consume(`${atMs} ${skewMs}`)).resetMs).toBe(resetMs)
    }
  }
})

test('two units, requests and concurrency are decided in one round trip', async () => {
  const limiter = world.limiter('redis', {
    rules: {
      requests: hourly(10),
      input: hourly(1000, { unit: 'input', notifyAt: [0.8] }),
      output: hourly(500, { unit: 'output' }),
      running: hourly(1, { algorithm: 'concurrency' }),
    },
  })
  await limiter.consume({ user: 'bob' })
  const calls = vi.fn()
  limiter.on('roundtrip', calls)
  const decision = await limiter.consume(ada, { cost: { input: 40, output: 200 } })
  expect([calls.mock.calls.length, usedOf(decision.rules)]).toEqual([
    1,
    { requests: 1, input: 40, output: 200, running: 1 },
  ])
  await limiter.settle(decision, { output: 70 })
  expect(usedOf(await limiter.usage(ada))).toEqual({ requests: 1, input: 40, output: 70, running: 0 })
})

test('a batch that is sent in one period and decided in the next counts in the next', async () => {
  const limiter = world.limiter('redis', { limit: 5, window: 'day', timeout: '2s' })
  world.at(DAY - 500)
  expect((await limiter.consume('early')).resetMs).toBe(500)
  world.at(DAY)
  expect(await limiter.consume('late')).toMatchObject({ resetMs: DAY, degraded: false })
})

describe("a rule's functions", () => {
  test('leave no trace in the subject', async () => {
    const limiter = createLimiter({
      by: ({ user }) => user,
      limit: () => 1,
      window: 'day',
      timeZone: () => 'UTC',
    })
    const { subject } = await limiter.consume(ada)
    expect(subject).toStrictEqual({ user: 'ada' })
    await limiter.reset(subject)
    expect(await passes(limiter, 2, ada)).toBe(1)
  })

  test.each([
    ['when', { rules: { a: { when: { plan: 'pro' } } } }],
    ['optional', { rules: { a: { by: 'team', optional: true } } }],
    ['an unlimited override', { rules: { a: { overrides: [{ when: ada, limit: 'unlimited' }] } } }],
    ['exempt', { rules: { a: {} }, exempt: [ada] }],
  ])('are not called for a caller who is excluded by %s', async (_by, policy) => {
    const read = vi.fn()
    const rules = { a: { by: 'user', limit: read, window: 'day', anchor: read, ...policy.rules.a } }
    expect((await createLimiter({ ...policy, rules }).consume(ada)).rules).toEqual([])
    expect(read).not.toHaveBeenCalled()
  })
})

test.each([
  [{ quota: undefined }, /limit of rule 'calls' is missing.*'quota'/],
  [{ quota: 1.5 }, /limit of rule 'calls' is 1.5/],
  [{ zone: 'Mars/Olympus' }, /timeZone of rule 'calls' is 'Mars\/Olympus'/],
  [{ since: new Date(Number.NaN) }, /anchor of rule 'calls' is an invalid Date/],
  [{ since: 'last week' }, /anchor of rule 'calls' is 'last week'/],
])('the attributes %j fail that request', async (attributes, message) => {
  await expect(createLimiter(perCustomer).consume({ ...ada, quota: 1, ...attributes })).rejects.toThrow(
    message,
  )
})

test.each([
  [{ window: 'day', timeZone: 'Mars/Olympus' }, /timeZone is 'Mars\/Olympus'.*IANA/],
  [{ window: 'day', anchor: '2026-02-30' }, /anchor is '2026-02-30'/],
  [{ window: '1d', timeZone: 'UTC' }, /timeZone.*'day', 'week', 'month' or 'year'/],
  [{ window: 'week', algorithm: 'gcra' }, /window is 'week'.*fixed-window/],
  [{ limit: { form: 'quota' } }, /limit\.form/],
  [{ notifyAt: [80] }, /notifyAt\[0\] is 80.*0\.8/],
  [{ notifyAt: [0.8], scope: 'leased' }, /notifyAt/],
  [{ unit: 'tokens', fixedCost: 1 }, /fixedCost/],
  [{ unit: 'tokens', algorithm: 'concurrency' }, /unit is 'tokens'/],
  [{ unit: 'tokens', routes: { chat: { cost: { token: 1 } } } }, /routes\.chat\.cost\.token.*tokens/],
])('%j is refused at set-up', (options, message) => {
  expect(() => createLimiter({ limit: 5, ...options })).toThrow(message)
})

describe.each(STORES)('on %s, a subject whose attributes are getters of its class', (store) => {
  class Caller {
    ip = '192.0.2.1'
    #user
    constructor(user) {
      this.#user = user
    }
    get user() {
      return this.#user
    }
  }

  test.each([false, true])('has its own count beside a function, with optional: %s', async (optional) => {
    const rule = hourly(() => 2, { optional })
    const limiter = world.limiter(store, rule)
    expect(await passes(limiter, 3, new Caller('ada'))).toBe(2)
    expect(await passes(limiter, 3, Object.freeze(new Caller('bob')))).toBe(2)
    expect(await passes(limiter, 1, ada)).toBe(0)
  })

  test('has its usage', async () => {
    const limiter = world.limiter(store, { rules: { api: hourly(5) } })
    await limiter.consume(ada)
    expect(usedOf(await limiter.usage(new Caller('ada')))).toEqual({ api: 1 })
  })
})
