import { AsyncLocalStorage } from 'node:async_hooks'
import { describe, expect, test, vi } from 'vitest'
import {
  frameworks,
  frameworksAndStores,
  header,
  hourly,
  mountAware,
  remaining,
  serve,
  useStores,
} from '../support/apps.js'
import { until } from '../support/until.js'

const storeOptions = useStores()
const identify = { user: header('user'), tenant: async (req) => req.headers.tenant }

describe.each(frameworksAndStores)('%s, %s', (framework, store) => {
  const start = (options, shape = {}) => serve(framework, { ...storeOptions(store), ...options }, shape)

  test('exactly the limit passes when requests arrive together', async () => {
    const app = await start(hourly(10, { algorithm: 'sliding-log' }))
    const responses = await Promise.all(Array.from({ length: 50 }, () => app.send()))
    const allowed = responses.filter(({ status }) => status === 200)
    expect(allowed.map(remaining).sort()).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
    expect(allowed.map(({ body }) => body.decision.degraded)).toEqual(Array(10).fill(false))
    expect(app.handled).toHaveLength(10)
  })

  test('requests that are decided together each keep their async context', async () => {
    const storage = new AsyncLocalStorage()
    const kept = []
    const skip = (req) => void storage.enterWith(req)
    const app = await start(hourly(9, { skip }), { onHandle: (req) => kept.push(storage.getStore() === req) })
    app.pipeline(['GET /', 'GET /', 'GET /'])
    await until(() => kept.length === 3)
    expect(kept).toEqual([true, true, true])
  })

  test('requests denied to a user are not charged to the tenant', async () => {
    const rules = { perUser: hourly(1, { by: 'user' }), perTenant: hourly(10, { by: 'tenant' }) }
    const app = await start({ identify, rules })
    expect(await app.statuses(5, { user: '42', tenant: '42' })).toEqual([200, 429, 429, 429, 429])
    const { rules: results } = await app.limiter.peek({ user: 'other', tenant: '42' })
    expect(results.find(({ rule }) => rule === 'perTenant').remaining).toBe(9)
  })

  test('with 2 left, a cost of 5 is denied and a cost of 2 then passes', async () => {
    const app = await start(hourly(10, { cost: async (req) => Number(req.headers.cost) }))
    const seen = []
    for (const cost of [8, 5, 2, 0, 1]) seen.push(...(await app.statuses(1, { cost })))
    expect(seen).toEqual([200, 429, 200, 200, 429])
  })

  test('a caller without the attribute is counted by address, apart from real values', async () => {
    const app = await start(hourly(1, { by: 'user', identify }))
    expect(await app.statuses(2, { 'x-forwarded-for': '1.1.1.1' })).toEqual([200, 429])
    expect(await app.statuses(1, { 'x-forwarded-for': '2.2.2.2' })).toEqual([200])
    expect(await app.statuses(1, { 'x-forwarded-for': '1.1.1.1', user: '1.1.1.1' })).toEqual([200])
  })

  test.runIf(mountAware.includes(framework) || store === 'in process')(
    'two equal unnamed limiters keep separate counters',
    async () => {
      const options = { ...storeOptions(store), ...hourly(2) }
      expect(await (await serve(framework, [options, options])).statuses(3)).toEqual([200, 200, 429])
    },
  )

  test('the exposed limiter resets and blocks the counters that requests use', async () => {
    const app = await start(hourly(1))
    expect(await app.statuses(2)).toEqual([200, 429])
    await app.limiter.reset({ ip: '127.0.0.1' })
    expect(await app.statuses(1)).toEqual([200])
    await app.limiter.block({ ip: '2001:db8::1' }, '1h')
    expect(await app.statuses(1, { 'x-forwarded-for': '2001:db8::2' })).toEqual([429])
  })
})

describe.each(frameworks)('%s', (framework) => {
  test('the same app on two servers shares its counters through Redis', async () => {
    const options = { ...storeOptions('on Redis'), ...hourly(3), routes: { 'GET /own': hourly(1) } }
    const shape = { routes: ['GET /', 'GET /own'] }
    const [one, two] = [await serve(framework, options, shape), await serve(framework, options, shape)]
    expect(await one.statuses(['GET /', 'GET /', 'GET /own'])).toEqual([200, 200, 200])
    expect(await two.statuses(['GET /own', 'GET /', 'GET /'])).toEqual([429, 200, 429])
  })

  test('a list of attributes counts each combination, whatever characters the values hold', async () => {
    const app = await serve(framework, hourly(1, { by: ['tenant', 'user'], identify }))
    expect(await app.statuses(2, { tenant: 'a:b', user: 'c' })).toEqual([200, 429])
    expect(await app.statuses(1, { tenant: 'a', user: 'b:c' })).toEqual([200])
  })

  test("by: 'global' counts everyone together", async () => {
    const app = await serve(framework, hourly(1, { by: 'global' }))
    await app.send()
    expect(await app.statuses(1, { 'x-forwarded-for': '1.1.1.1' })).toEqual([429])
  })

  test("by: 'method' counts each method, HEAD as GET", async () => {
    const app = await serve(framework, hourly(1, { by: 'method' }), { routes: ['GET /', 'POST /'] })
    expect(await app.statuses(['GET /', 'POST /', 'HEAD /'])).toEqual([200, 200, 429])
  })

  test.each([
    ['sync', header('key')],
    ['async', async (req) => req.headers.key],
  ])('by may be a %s function, and falls back to the address', async (_, by) => {
    const app = await serve(framework, hourly(1, { by }))
    expect(await app.statuses(2, { key: 'a' })).toEqual([200, 429])
    expect(await app.statuses(1, { key: 'b' })).toEqual([200])
    expect(await app.statuses(2)).toEqual([200, 429])
    expect(await app.statuses(1, { 'x-forwarded-for': '1.1.1.1' })).toEqual([200])
  })

  test('limit may be a function of the request', async () => {
    const app = await serve(
      framework,
      hourly((req) => Number(req.headers.limit)),
    )
    expect(await app.statuses(3, { limit: 2 })).toEqual([200, 200, 429])
    expect(await app.statuses(2, { limit: 3 })).toEqual([200, 429])
  })

  test('an id is the same client as a number and as text', async () => {
    const user = (req) => JSON.parse(req.headers.user)
    const app = await serve(framework, hourly(1, { by: 'user', identify: { user } }))
    expect(await app.statuses(1, { user: '0' })).toEqual([200])
    expect(await app.statuses(1, { user: '"0"' })).toEqual([429])
    expect(await app.statuses(1, { user: 'null' })).toEqual([200])
  })

  test('an optional rule is skipped for a caller without the attribute', async () => {
    const app = await serve(framework, hourly(1, { by: 'user', optional: true, identify }))
    expect(await app.statuses(2)).toEqual([200, 200])
    expect(await app.statuses(2, { user: 'ada' })).toEqual([200, 429])
  })

  test('fixedCost limits requests beside a rule that limits their cost', async () => {
    const app = await serve(framework, {
      cost: 40,
      rules: { requests: hourly(2, { fixedCost: 1 }), tokens: hourly(1000) },
    })
    expect((await app.send()).body.decision.rules.map((result) => result.remaining)).toEqual([1, 960])
  })

  test('an identify function runs once a request, and only where a rule needs it', async () => {
    const [user, unused] = [vi.fn(() => 'ada'), vi.fn()]
    const app = await serve(
      framework,
      {
        identify: { user, unused },
        rules: { a: hourly(9, { by: 'user' }), b: hourly(9, { by: ['user', 'ip'] }) },
        routes: { '/health': false },
      },
      { routes: ['GET /', 'GET /health'] },
    )
    await app.statuses(['GET /', 'GET /health'])
    expect([user.mock.calls.length, unused.mock.calls.length]).toEqual([1, 0])
  })

  test.each([
    ['optional', { rule: { optional: true, overrides: [{ when: { plan: 'pro' }, limit: 9 }] } }],
    ['when', { rule: { when: { method: 'POST' } } }],
    ['an unlimited override', { rule: { overrides: [{ when: { method: 'GET' }, limit: 'unlimited' }] } }],
    ['exempt', { exempt: [{ method: 'GET' }] }],
    ['deny', { deny: [{ method: 'GET' }] }],
  ])('a rule calls nothing for a caller whom %s excludes', async (_, { rule, ...conditions }) => {
    const called = []
    const noting = (name, value) => () => called.push(name) && value
    const app = await serve(
      framework,
      {
        identify: { user: header('user'), plan: noting('plan', 'free') },
        cost: noting('cost', 1),
        rules: { api: hourly(noting('limit', 1), { by: 'user', ...rule }) },
        ...conditions,
      },
      { routes: ['GET /', 'POST /'] },
    )
    await app.statuses(25)
    expect([called, app.errors]).toEqual([[], []])
    expect(await app.statuses(['POST /', 'POST /'], { user: 'ada' })).toEqual([200, 429])
  })

  test('a function that only some rules need on a request still runs once', async () => {
    const user = vi.fn(async () => 'ada')
    const only = (method) => hourly(9, { by: 'user', when: { method } })
    const app = await serve(framework, {
      identify: { user },
      rules: { a: only('POST'), b: only('GET'), c: only('GET') },
    })
    expect((await app.send()).body.decision).toMatchObject({ subject: { user: 'ada' }, rules: [{}, {}] })
    expect(user).toHaveBeenCalledTimes(1)
  })

  test('an attribute that is never present is warned of once; one that sometimes is, never', async () => {
    const rules = { perUser: hourly(999, { by: 'user' }), perTenant: hourly(999, { by: 'tenant' }) }
    const app = await serve(framework, { identify, rules })
    await app.send('GET /', { tenant: 'acme' })
    await app.statuses(45)
    expect(app.warnings).toEqual([expect.stringContaining('user')])
  })

  const failure = new Error('lookup failed')
  const throws = () => {
    throw failure
  }
  const placesForFunctions = {
    identify: (user) => hourly(5, { by: 'user', identify: { user } }),
    by: (by) => hourly(5, { by }),
    limit: (limit) => hourly(limit),
    cost: (cost) => hourly(5, { cost }),
    skip: (skip) => hourly(5, { skip }),
  }

  test.each(Object.keys(placesForFunctions))("a failure in %s is that request's error", async (place) => {
    const failures = [
      throws,
      () => Promise.reject(failure),
      () => Promise.reject(),
      () => Promise.reject('route'),
    ]
    const userFunction = vi.fn()
    for (const fail of failures) userFunction.mockImplementationOnce(fail)
    const app = await serve(framework, placesForFunctions[place](userFunction))
    expect(await app.statuses(4)).toEqual([500, 500, 500, 500])
    expect([app.errors.slice(0, 2), app.handled]).toEqual([[failure, failure], []])
  })

  test.each(['limit', 'cost'])(
    "a bad value from %s is that request's error, never unlimited",
    async (place) => {
      const values = [undefined, null, Number.NaN, -1, 1.5, '2', Number.POSITIVE_INFINITY]
      const app = await serve(
        framework,
        placesForFunctions[place](() => values.pop()),
      )
      expect(await app.statuses(7)).toEqual(Array(7).fill(500))
      for (const error of app.errors) expect(error.message).toContain(place)
    },
  )

  test('an object from identify is an error, not one key for everyone', async () => {
    const app = await serve(
      framework,
      placesForFunctions.identify(() => ({ id: 7 })),
    )
    expect(await app.statuses(1)).toEqual([500])
    expect(app.errors[0].message).toContain('user')
  })
})
