import { describe, expect, test } from 'vitest'
import {
  frameworks,
  frameworksAndStores,
  header,
  hourly,
  limitHeaders,
  onExpressOrFastify,
  remaining,
  routed,
  serve,
  useStores,
} from '../support/apps.js'

const storeOptions = useStores()
const abc = { routes: ['GET /a', 'GET /b', 'GET /c'] }
const limitOn = async (app, target) => Number((await app.send(target)).headers['x-ratelimit-limit'])

describe.each(frameworks)('%s', (framework) => {
  describe.runIf(routed.includes(framework))('the endpoint', () => {
    const routes = ['GET /users/me', 'GET /users/:id', 'PUT /users/:id', 'GET /files/*']

    test('is the method and route pattern', async () => {
      const app = await serve(framework, hourly(9, { by: 'endpoint' }), { routes })
      for (const target of ['GET /users/7?tab=1', 'GET /users/me', 'PUT /users/7']) {
        const { route, decision } = (await app.send(target)).body
        expect(decision.subject.endpoint).toBe(route)
      }
    })

    test('is one for all values of a parameter or wildcard, and HEAD is GET', async () => {
      const app = await serve(framework, hourly(1, { by: 'endpoint' }), { routes })
      expect(await app.statuses(['GET /users/1', 'GET /users/2', 'HEAD /users/3'])).toEqual([200, 429, 429])
      expect(await app.statuses(['PUT /users/1', 'GET /users/me'])).toEqual([200, 200])
      expect(await app.statuses(['GET /files/a', 'GET /files/b/c'])).toEqual([200, 429])
    })

    test('is one for all unknown paths and methods', async () => {
      const app = await serve(framework, hourly(1, { by: 'endpoint' }), { routes })
      const targets = ['GET /nope', 'GET /other', 'DELETE /users/1', 'GET /users/1']
      expect(await app.statuses(targets)).toEqual([404, 429, 429, 200])
    })
  })

  test.each([
    'GET /login?x=1',
    'GET /LOGIN',
    'GET /login/',
    'GET /login//',
    'GET //login',
    'GET /%6cogin',
    'GET /login;a=1',
    'GET /login#top',
    'GET /login\\#top',
    'GET /x/../login',
    'GET http://example.test/login',
    'HEAD /login',
    'POST /login',
  ])("%s spends a route's counter, once, exactly when it reaches that handler", async (target) => {
    const options = hourly(100, { routes: { 'GET /login': hourly(5) } })
    const app = await serve(framework, options, { routes: ['GET /login'] })
    await app.send(target)
    const reached = app.handled.length
    expect(remaining(await app.send('GET /login'))).toBe(4 - reached)
  })

  test('the most specific entry wins, in whatever order they are written', async () => {
    const entries = [
      ['/*', hourly(11)],
      ['/api/*', hourly(12)],
      ['/api/users/:name', hourly(13)],
      ['PUT /api/users/:id', hourly(14)],
      ['/api/users/me', hourly(15)],
    ]
    const expected = {
      'GET /apiary': 11,
      'GET /api/orders/7': 12,
      'GET /api/users/7/posts': 12,
      'GET /api/users/7': 13,
      'PUT /api/users/7': 14,
      'GET /api/users/me': 15,
    }
    const routes = ['GET /api/users/me', 'GET /api/users/:id', 'PUT /api/users/:id', 'GET /apiary']
    routes.push('GET /api/orders/:id', 'GET /api/users/:id/posts')
    for (const order of [entries, entries.toReversed()]) {
      const app = await serve(framework, hourly(10, { routes: Object.fromEntries(order) }), { routes })
      const limits = {}
      for (const target in expected) limits[target] = await limitOn(app, target)
      expect(limits).toEqual(expected)
    }
  })

  test('an entry may name one value of a route parameter', async () => {
    const options = hourly(10, { routes: { 'GET /reports/annual': hourly(2) } })
    const app = await serve(framework, options, { routes: ['GET /reports/:kind'] })
    expect(await limitOn(app, 'GET /reports/annual')).toBe(2)
    expect(await limitOn(app, 'GET /reports/%61nnual')).toBe(2)
    expect(await limitOn(app, 'GET /reports/daily')).toBe(10)
  })

  test('an entry may name paths that a wildcard route serves, as in a gateway', async () => {
    const options = hourly(10, { routes: { '/api/orders/:id': hourly(2), '/api/admin/*': hourly(3) } })
    const app = await serve(framework, options, { routes: ['GET /api/*'] })
    expect(await limitOn(app, 'GET /api/orders/7?x=1')).toBe(2)
    expect(await limitOn(app, 'GET /api/admin/a/b')).toBe(3)
    expect(await limitOn(app, 'GET /api/other')).toBe(10)
  })

  test('a trailing wildcard covers what is under a path, not the path itself', async () => {
    const options = hourly(10, { routes: { '/admin/*': hourly(2) } })
    const app = await serve(framework, options, { routes: ['GET /admin', 'GET /admin/users'] })
    expect([await limitOn(app, 'GET /admin'), await limitOn(app, 'GET /admin/users')]).toEqual([10, 2])
  })

  test('false exempts the route, and no path that merely resembles it', async () => {
    const options = hourly(1, { routes: { 'GET /health': false } })
    const app = await serve(framework, options, { routes: ['GET /health', 'POST /health', 'GET /:page'] })
    expect(limitHeaders(await app.send('GET /health'))).toEqual({})
    expect(await app.statuses(['GET /a', 'GET /health', 'HEAD /health'])).toEqual([200, 200, 200])
    const others = ['POST /health', 'GET /healthy', 'GET /a?/health', 'GET /health/x']
    expect(await app.statuses(others)).toEqual([429, 429, 429, 429])
  })

  test('a malformed path is answered, and harms no later request', async () => {
    const options = hourly(9, { by: 'endpoint', routes: { '/users/:id': hourly(5) } })
    const app = await serve(framework, options, { routes: ['GET /users/:id'] })
    // The other routers pass it on as it is.
    expect((await app.send('GET /users/%E0%A4%A')).status >= 400).toBe(onExpressOrFastify.includes(framework))
    expect(await limitOn(app, 'GET /users/1')).toBe(5)
  })

  test('a rule on a route inherits the fields that it leaves out', async () => {
    const app = await serve(
      framework,
      {
        identify: { user: header('user') },
        rules: { perUser: hourly(9, { by: 'user' }) },
        routes: { '/a': { rules: { perUser: { limit: 1 } } } },
      },
      abc,
    )
    await app.send('GET /a', { user: 'ada' })
    expect((await app.send('GET /a', { user: 'ada' })).body).toMatchObject({
      rule: 'perUser',
      retryAfter: 3600,
    })
    expect(await app.statuses(['GET /a'], { user: 'bob' })).toEqual([200])
  })

  test('setPolicy changes routes for the next request, and counts are kept', async () => {
    const rules = { api: hourly(5) }
    const app = await serve(framework, { rules, routes: { '/a': false } }, abc)
    await app.statuses(['GET /a', 'GET /b', 'GET /c'])
    app.limiter.setPolicy({ rules, routes: { '/b': false, '/c': { cost: 2 } } })
    expect(limitHeaders(await app.send('GET /b'))).toEqual({})
    expect([remaining(await app.send('GET /a')), remaining(await app.send('GET /c'))]).toEqual([2, 0])
  })

  test('setPolicy may bring the first rule that needs identify', async () => {
    const app = await serve(framework, { identify: { user: header('user') }, rules: { api: hourly(9) } })
    await app.send()
    app.limiter.setPolicy({ rules: { perUser: hourly(1, { by: 'user' }) } })
    expect(await app.statuses(2, { user: 'ada' })).toEqual([200, 429])
    expect(await app.statuses(1, { user: 'bob' })).toEqual([200])
  })

  test('setPolicy refuses an attribute that nothing supplies, and the old policy stays', async () => {
    const app = await serve(framework, { rules: { api: hourly(1) } })
    expect(() => app.limiter.setPolicy({ rules: { api: hourly(9, { by: 'user' }) } })).toThrow(/user/)
    expect(await app.statuses(2)).toEqual([200, 429])
  })
})

describe.each(frameworksAndStores)('%s, %s', (framework, store) => {
  const start = (options) => serve(framework, { ...storeOptions(store), ...options }, abc)

  test("cost charges the app's counters more", async () => {
    const app = await start(hourly(12, { routes: { 'GET /a': { cost: 10 } } }))
    expect(await app.statuses(['GET /a', 'GET /a'])).toEqual([200, 429])
    expect(remaining(await app.send('GET /b'))).toBe(1)
  })

  test('shorthand fields raise and lower the limit, each on a counter of its own', async () => {
    const app = await start(hourly(2, { routes: { '/a': { limit: 3 }, '/b': { limit: 1 } } }))
    expect(await app.statuses(Array(4).fill('GET /a'))).toEqual([200, 200, 200, 429])
    expect(await app.statuses(Array(2).fill('GET /b'))).toEqual([200, 429])
    expect(await app.statuses(Array(3).fill('GET /c'))).toEqual([200, 200, 429])
  })

  test('rules merge by name: one dropped, one with its own counter, one added, one left shared', async () => {
    const app = await start({
      rules: { dropped: hourly(10), own: hourly(20), shared: hourly(30) },
      routes: { '/a': { rules: { dropped: false, own: { limit: 5 }, added: hourly(40) } } },
    })
    const left = async (target) =>
      Object.fromEntries(
        (await app.send(target)).body.decision.rules.map((each) => [each.rule, each.remaining]),
      )
    expect(await left('GET /b')).toEqual({ dropped: 9, own: 19, shared: 29 })
    expect(await left('GET /a')).toEqual({ own: 4, shared: 28, added: 39 })
    expect(await left('GET /b')).toEqual({ dropped: 8, own: 18, shared: 27 })
  })

  test('routes share counters only within a group', async () => {
    const grouped = { limit: 1, group: 'exports' }
    const app = await start(hourly(9, { routes: { '/a': grouped, '/b': grouped, '/c': { limit: 1 } } }))
    expect(await app.statuses(['GET /a', 'GET /b', 'GET /c'])).toEqual([200, 429, 200])
  })

  test('a named limit raised from 2 to 6 after 2 allowed and 10 denied lets 4 more pass', async () => {
    const app = await start({ rules: { api: hourly(2) } })
    await app.statuses(Array(12).fill('GET /a'))
    app.limiter.setPolicy({ rules: { api: hourly(6) } })
    expect(await app.statuses(Array(5).fill('GET /a'))).toEqual([200, 200, 200, 200, 429])
  })
})
