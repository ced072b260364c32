import { setImmediate as nextTurn } from 'node:timers/promises'
import Fastify from 'fastify'
import { describe, expect, test, vi } from 'vitest'
import rateLimit from '../../src/fastify.js'
import {
  header,
  hourly,
  limitHeaders,
  listen,
  recordingLogger,
  remaining,
  useStores,
} from '../support/apps.js'

const storeOptions = useStores()
const answer = async (request) => ({ decision: request.rateLimit })
const own = (rateLimit) => ({ config: { rateLimit } })
const identify = { user: (request) => request.user }
const perUser = hourly(1, { by: 'user', identify })

async function authenticate(request, reply) {
  if (!request.headers.user) return reply.code(401).send()
  request.user = request.headers.user
}

async function limited(options, serverOptions = {}) {
  const app = Fastify(serverOptions)
  await app.register(rateLimit, { logger: recordingLogger().logger, ...options })
  return app
}

describe('config.rateLimit', () => {
  test('an attribute that nothing supplies is an error that names the route', async () => {
    const app = await limited(hourly(10))
    expect(() => app.get('/a', own({ rules: { api: hourly(1, { by: 'team' }) } }), answer)).toThrow(
      "on GET /a, an attribute of config.rateLimit.rules.api is 'team'",
    )
  })

  test('exempts, charges more, or gives the route a counter of its own, which HEAD shares', async () => {
    const app = await limited(hourly(10))
    app.get('/free', own(false), answer).get('/costly', own({ cost: 4 }), answer)
    app.get('/own', own({ limit: 1 }), answer).get('/other', own({ limit: 1 }), answer)
    const client = await listen(app.get('/', answer))
    expect(limitHeaders(await client.send('GET /free'))).toEqual({})
    const targets = ['GET /costly', 'GET /own', 'HEAD /own', 'GET /other']
    expect(await client.statuses(targets)).toEqual([200, 200, 429, 200])
    expect(remaining(await client.send())).toBe(5)
  })

  test('beats routes, also after setPolicy, and inherits from the new policy', async () => {
    const routes = { '/a': false, '/b': { cost: 9 } }
    const app = await limited({ rules: { api: hourly(9) }, routes })
    app.get('/a', own({ cost: 2 }), answer).get('/b', own(false), answer)
    const client = await listen(app)
    await client.send('GET /b')
    expect(remaining(await client.send('GET /a'))).toBe(7)
    app.limiter.setPolicy({ rules: { api: hourly(20) }, routes })
    expect(remaining(await client.send('GET /a'))).toBe(16)
  })

  test('shares a group with a routes entry', async () => {
    const grouped = { limit: 1, group: 'exports' }
    const app = await limited(hourly(9, { routes: { '/a': grouped } }))
    const client = await listen(app.get('/a', answer).get('/b', own(grouped), answer))
    expect(await client.statuses(['GET /a', 'GET /b'])).toEqual([200, 429])
  })

  test("adds a limit to an app's named rules", async () => {
    const app = await limited({ rules: { api: hourly(9) } })
    const client = await listen(app.get('/a', own(hourly(1)), answer).get('/', answer))
    expect(await client.statuses(['GET /a', 'GET /a'])).toEqual([200, 429])
    expect(remaining(await client.send())).toBe(7)
  })

  test('belongs to its own route, not to a twin of another version', async () => {
    const app = await limited(hourly(1))
    app.get('/', { ...own(false), constraints: { version: '1.0.0' } }, answer)
    const client = await listen(app.get('/', { constraints: { version: '2.0.0' } }, answer))
    expect(await client.statuses(2, { 'accept-version': '1.0.0' })).toEqual([200, 200])
    expect(await client.statuses(2, { 'accept-version': '2.0.0' })).toEqual([200, 429])
  })

  test('that is empty is refused where the plugin has no rules, but not when a later policy has none', async () => {
    const bare = await limited({ rules: {} })
    expect(() => bare.get('/', own({}), answer)).toThrow(/GET \/.*limits nothing/)
    const app = await limited(hourly(1))
    const client = await listen(app.get('/', own({}), answer))
    expect(await client.statuses(2)).toEqual([200, 429])
    app.limiter.setPolicy({ rules: {} })
    expect(await client.statuses(1)).toEqual([200])
  })

  test('false never bypasses deny', async () => {
    const app = await limited(hourly(9, { deny: [{ ip: '127.0.0.1' }] }))
    expect(await (await listen(app.get('/', own(false), answer))).statuses(1)).toEqual([403])
  })

  test.each([
    [{ max: 1 }, /max.*limit/s],
    [{ window: 60 }, /window/],
    [{ by: 'user' }, /user/],
  ])('%o is refused at set-up', async (config, message) => {
    const app = await limited(hourly(9))
    await expect(async () => app.get('/', own(config), answer).ready()).rejects.toThrow(message)
  })
})

describe('registration', () => {
  test('not awaited, it still limits routes and unknown paths', async () => {
    const app = Fastify()
    app.register(rateLimit, hourly(1))
    app.get('/', answer).get('/own', own({ limit: 2 }), answer)
    const client = await listen(app)
    expect(await client.statuses(['GET /', 'GET /', 'GET /nope'])).toEqual([200, 429, 429])
    expect(await client.statuses(Array(3).fill('GET /own'))).toEqual([200, 200, 429])
  })

  test('a route declared earlier is limited by user too, with one warning', async () => {
    const { logger, warnings } = recordingLogger()
    const app = Fastify().addHook('preHandler', authenticate).get('/', answer)
    await app.register(rateLimit, { ...perUser, logger })
    const client = await listen(app)
    expect(await client.statuses(2, { user: 'ada' })).toEqual([200, 429])
    expect(await client.statuses(1, { user: 'bob' })).toEqual([200])
    expect(warnings).toEqual([expect.stringMatching(/await/)])
  })

  test('unknown paths are counted under rules by user, with no warning', async () => {
    const { logger, warnings } = recordingLogger()
    const client = await listen(await limited({ ...perUser, logger }))
    expect([await client.statuses(['GET /a', 'GET /b']), warnings]).toEqual([[404, 429], []])
  })

  test('a custom not-found handler is limited', async () => {
    const app = await limited(hourly(1))
    app.setNotFoundHandler((_request, reply) => reply.code(404).send('lost'))
    expect(await (await listen(app)).statuses(2)).toEqual([404, 429])
  })

  test('twice on one instance, both limits hold', async () => {
    const app = await limited(hourly(2))
    await app.register(rateLimit, hourly(2))
    expect(await (await listen(app.get('/', answer))).statuses(3)).toEqual([200, 200, 429])
  })

  test.each(['in process', 'on Redis'])('equal limiters in sibling plugins stay apart, %s', async (store) => {
    const options = hourly(1, storeOptions(store))
    const app = Fastify().get('/free', answer)
    for (const [prefix, url] of [
      ['/a', '/'],
      ['/b', '/'],
      ['', '/c'],
      ['', '/d'],
    ]) {
      const plugin = async (child) => {
        await child.register(rateLimit, options)
        child.get(url, answer)
      }
      app.register(plugin, { prefix })
    }
    const targets = ['GET /a', 'GET /b', 'GET /c', 'GET /d', 'GET /free', 'GET /free', 'GET /a']
    expect(await (await listen(app)).statuses(targets)).toEqual([200, 200, 200, 200, 200, 200, 429])
  })

  test("warnings go to Fastify's logger", async () => {
    const lines = []
    const app = Fastify({
      logger: { level: 'warn', stream: { write: (line) => lines.push(JSON.parse(line)) } },
    })
    await app.register(rateLimit, hourly(9))
    await (await listen(app.get('/', answer))).send('GET /', { 'x-forwarded-for': '1.1.1.1' })
    expect(lines).toMatchObject([{ msg: expect.stringContaining('trustProxy') }])
  })

  test('a numeric trustProxy, which trusts nothing, is warned of', async () => {
    const { logger, warnings } = recordingLogger()
    const app = await limited(hourly(9, { logger }), { trustProxy: 1 })
    await (await listen(app.get('/', answer))).send('GET /', { 'x-forwarded-for': '1.1.1.1' })
    expect(warnings).toEqual([expect.stringContaining('trustProxy')])
  })

  test('closing the app closes the limiter', async () => {
    const app = await limited(hourly(1))
    await app.limiter.consume({ ip: '1.1.1.1' })
    const waiting = expect(app.limiter.acquire({ ip: '1.1.1.1' })).rejects.toThrow(/clos/)
    await app.close()
    await waiting
  })
})

describe('routing', () => {
  test('endpoints and routes entries include the prefix', async () => {
    const app = await limited(hourly(9, { by: 'endpoint', routes: { 'GET /t/:org/users': { limit: 2 } } }))
    app.register(async (child) => child.get('/', answer).get('/:id(^\\d+)', answer), {
      prefix: '/t/:tenant/users',
    })
    const client = await listen(app)
    expect((await client.send('GET /t/a/users/7')).body.decision.subject.endpoint).toMatch(
      /^GET \/t\/:tenant\/users\/:id/,
    )
    expect(await client.statuses(['GET /t/a/users', 'GET /t/b/users/', 'HEAD /t/c/users/'])).toEqual([
      200, 200, 429,
    ])
  })

  test.each([
    ['its config', {}, own({ limit: 3 })],
    ['an entry', { 'GET /login': { limit: 3 } }, {}],
    ['an entry with a trailing slash', { 'GET /login/': { limit: 3 } }, {}],
  ])("a prefix's own route has one counter from %s, however it is reached", async (_, routes, options) => {
    const app = await limited(hourly(9, { routes }))
    app.register(async (child) => child.get('/', options, answer), { prefix: '/login' })
    const targets = ['GET /login', 'GET /login/', 'HEAD /login/', 'HEAD /login']
    expect(await (await listen(app)).statuses(targets)).toEqual([200, 200, 200, 429])
  })

  test('a route with several methods has an endpoint and an entry for each', async () => {
    const app = await limited(hourly(1, { by: 'endpoint', routes: { 'PUT /': false } }))
    const client = await listen(app.route({ method: ['GET', 'POST', 'PUT'], url: '/', handler: answer }))
    const targets = ['PUT /', 'PUT /', 'GET /', 'POST /', 'HEAD /']
    expect(await client.statuses(targets)).toEqual([200, 200, 200, 200, 429])
  })

  test.each([
    [{}],
    [{ caseSensitive: false }],
    [{ ignoreTrailingSlash: true }],
    [{ ignoreDuplicateSlashes: true }],
    [{ useSemicolonDelimiter: true }],
  ])('with router options %o, an entry matches what reaches its route', async (routerOptions) => {
    const routes = { 'GET /a/login': { limit: 50 }, 'GET /proxied/a/login': { limit: 50 } }
    const app = await limited(hourly(99, { routes }), { routerOptions })
    const client = await listen(app.get('/a/login', answer).get('/proxied/*', answer))
    for (const path of ['/a/login', '/a/LOGIN', '/a/login/', '/a//login', '/a/%6cogin', '/a/login;x']) {
      const direct = await client.send(`GET ${path}`)
      const proxied = await client.send(`GET /proxied${path}`)
      const expected = direct.status === 200 ? '50' : '99'
      const limits = [direct, proxied].map(({ headers }) => headers['x-ratelimit-limit'])
      expect([path, ...limits]).toEqual([path, expected, expected])
    }
  })

  test('an exemption for a pattern does not reach a more specific route', async () => {
    const app = await limited(hourly(1, { routes: { 'GET /users/:id': false } }))
    const client = await listen(app.get('/users/:id', answer).get('/users/export', answer))
    expect(await client.statuses(['GET /users/export', 'GET /users/export', 'GET /users/1'])).toEqual([
      200, 429, 200,
    ])
  })
})

describe('stages', () => {
  const twoStages = { identify, rules: { perIp: hourly(3), perUser: hourly(1, { by: 'user' }) } }

  test('rules that need no function run before authentication, and before the body is read', async () => {
    const auth = vi.fn(authenticate)
    const app = await limited({ rules: { perIp: hourly(1), all: hourly(9, { by: 'global' }) } })
    const client = await listen(app.post('/', { onRequest: auth }, answer))
    expect(await client.statuses(['POST /'])).toEqual([401])
    const response = await client.send('POST /', { 'content-type': 'application/json' }, { body: '{' })
    expect([response.status, auth.mock.calls.length]).toEqual([429, 1])
  })

  test.each([
    ['an instance onRequest', (app) => app.addHook('onRequest', authenticate).get('/', answer)],
    ['an instance preHandler', (app) => app.get('/', answer).addHook('preHandler', authenticate)],
    ["the route's preHandler", (app) => app.get('/', { preHandler: authenticate }, answer)],
    ["a list of the route's preHandlers", (app) => app.get('/', { preHandler: [authenticate] }, answer)],
    [
      "a later plugin's onRoute",
      (app) =>
        app
          .addHook('onRoute', (route) => {
            route.preHandler = [route.preHandler ?? [], authenticate].flat()
          })
          .get('/', answer),
    ],
  ])('rules by user see the user from %s hook', async (_, declare) => {
    const client = await listen(declare(await limited(perUser)))
    expect(await client.statuses(['GET /', 'HEAD /'], { user: 'ada' })).toEqual([200, 429])
    expect(await client.statuses(1, { user: 'bob' })).toEqual([200])
  })

  test('routes that share one options object, and their HEAD routes, charge once', async () => {
    const shared = { preHandler: [authenticate] }
    const app = await limited({ ...perUser, limit: 9 })
    const client = await listen(app.get('/a', shared, answer).get('/b', shared, answer))
    await client.statuses(['GET /a', 'HEAD /b'], { user: 'ada' })
    expect(remaining(await client.send('GET /b', { user: 'ada' }))).toBe(6)
    expect(shared).toEqual({ preHandler: [authenticate] })
  })

  test('rules by address shield authentication, and stay charged whatever follows', async () => {
    const auth = vi.fn(authenticate)
    const client = await listen((await limited(twoStages)).get('/', { preHandler: auth }, answer))
    expect(await client.statuses(1)).toEqual([401])
    expect(await client.statuses(2, { user: 'ada' })).toEqual([200, 429])
    expect((await client.send('GET /', { user: 'bob' })).body.rule).toBe('perIp')
    expect(auth).toHaveBeenCalledTimes(3)
  })

  test('the other rules are decided together, so a denied user does not spend a global limit', async () => {
    const rules = { all: hourly(2, { by: 'global' }), perUser: hourly(1, { by: 'user' }) }
    const client = await listen(
      (await limited({ identify, rules })).get('/', { preHandler: authenticate }, answer),
    )
    expect(await client.statuses(3, { user: 'ada' })).toEqual([200, 429, 429])
    expect(await client.statuses(1, { user: 'bob' })).toEqual([200])
  })

  test('headers and the decision cover both stages', async () => {
    const rules = { perIp: hourly(2), perUser: hourly(9, { by: 'user' }) }
    const app = await limited({ identify, rules, headers: ['x-ratelimit', 'ietf-draft-10'] })
    const client = await listen(app.get('/', { preHandler: authenticate }, answer))
    const { headers, body } = await client.send('GET /', { user: 'ada' })
    expect(headers).toMatchObject({
      'x-ratelimit-remaining': '1',
      ratelimit: '"perIp";r=1;t=3600, "perUser";r=8;t=3600',
    })
    expect(body.decision).toMatchObject({ rule: 'perIp', remaining: 1, subject: { user: 'ada' } })
  })

  test.for([
    ['the address', 2, '1'],
    ['the user', 20, '8'],
  ])('the headers describe the rule by %s when that is the tightest', async ([, perIp, left]) => {
    const rules = { perIp: hourly(perIp), perUser: hourly(9, { by: 'user' }) }
    const app = await limited({ identify, rules, headers: ['x-ratelimit', 'ietf-draft-6'] })
    const client = await listen(app.get('/', { preHandler: authenticate }, answer))
    const { headers } = await client.send('GET /', { user: 'ada' })
    expect(headers).toMatchObject({ 'x-ratelimit-remaining': left, 'ratelimit-remaining': left })
  })

  test('a stage without rules makes no decision', async () => {
    const app = await limited(perUser)
    const decided = vi.fn()
    app.limiter.on('decision', decided)
    await (await listen(app.get('/', answer))).send()
    expect(decided).toHaveBeenCalledTimes(1)
  })

  test('cost sees the parsed body', async () => {
    const app = await limited(hourly(10, { cost: (request) => request.body.length }))
    const client = await listen(app.post('/', answer))
    const response = await client.send('POST /', { 'content-type': 'application/json' }, { body: '[1,2,3]' })
    expect(remaining(response)).toBe(7)
  })

  test("a rule that counts failures sees the body, and counts an auth hook's 401", async () => {
    const login = hourly(1, { by: 'account', count: 'failures' })
    const app = await limited({ identify: { account: (request) => request.body.account }, rules: { login } })
    const client = await listen(app.post('/', { preHandler: authenticate }, answer))
    const seen = []
    for (const account of ['ada', 'ada', 'bob']) {
      const body = JSON.stringify({ account })
      seen.push((await client.send('POST /', { 'content-type': 'application/json' }, { body })).status)
    }
    expect(seen).toEqual([401, 429, 401])
  })

  test('skip is asked at each stage', async () => {
    const app = await limited({ ...twoStages, skip: (request) => request.user === 'root' })
    const client = await listen(app.get('/', { preHandler: authenticate }, answer))
    expect(await client.statuses(4, { user: 'root' })).toEqual([200, 200, 200, 429])
  })

  test("hook: 'preHandler' decides every rule together, after authentication", async () => {
    const app = await limited({ ...twoStages, hook: 'preHandler' })
    const client = await listen(app.get('/', { preHandler: authenticate }, answer))
    expect(await client.statuses(4)).toEqual([401, 401, 401, 401])
    expect(await client.statuses(4, { user: 'ada' })).toEqual([200, 429, 429, 429])
    expect(await client.statuses(1, { user: 'bob' })).toEqual([200])
  })

  test("hook: 'onRequest' decides rules by user before any other hook", async () => {
    const auth = vi.fn(authenticate)
    const app = await limited({ ...perUser, identify: { user: header('user') }, hook: 'onRequest' })
    const client = await listen(app.get('/', { onRequest: auth }, answer))
    expect(await client.statuses(2, { user: 'ada' })).toEqual([200, 429])
    expect(auth).toHaveBeenCalledTimes(1)
  })

  test('a policy set between the stages of a request neither skips nor repeats a rule', async () => {
    const app = await limited({ identify, rules: { api: hourly(9, { by: 'user' }) } })
    const swap = async () => app.limiter.setPolicy({ rules: { api: hourly(9) } })
    const client = await listen(app.get('/', { preHandler: [authenticate, swap] }, answer))
    expect((await client.send('GET /', { user: 'ada' })).body.decision.rules).toMatchObject([
      { remaining: 8 },
    ])
  })
})

test('under inject, outcomes are counted, slots are freed and connections can be closed', async () => {
  const rules = {
    slots: hourly(1, { algorithm: 'concurrency' }),
    login: hourly(1, { count: 'failures', response: 'close' }),
  }
  const app = (await limited({ rules })).get('/', { preHandler: authenticate }, answer)
  const statusAs = async (user) =>
    (await app.inject({ url: '/', headers: { user } }).finally(nextTurn)).statusCode
  expect([await statusAs('ada'), await statusAs('ada'), await statusAs('')]).toEqual([200, 200, 401])
  await expect(statusAs('ada')).rejects.toThrow(/destroyed/)
  await app.close()
})

describe('a denial', () => {
  test('stays a 429 when onLimit throws an error without a status', async () => {
    const app = await limited(hourly(0, { onLimit: () => Promise.reject(new Error('slow down')) }))
    const response = await (await listen(app.get('/', answer))).send()
    expect(response).toMatchObject({ status: 429, body: { message: 'slow down' } })
  })

  test("an error handler's redirect, after onLimit throws, is a 302", async () => {
    const app = await limited(hourly(0, { onLimit: () => Promise.reject(new Error('slow down')) }))
    app.setErrorHandler((_error, _request, reply) => reply.redirect('/wait'))
    expect(await (await listen(app.get('/', answer))).send()).toMatchObject({
      status: 302,
      headers: { location: '/wait', 'cache-control': 'no-store' },
    })
  })

  test.each([
    ['at onRequest', hourly(1)],
    ['at preHandler', hourly(1, { by: async () => 'key' })],
    ['from onLimit', hourly(1, { onLimit: async (_request, reply) => void reply.send('no') })],
  ])('%s never runs the handler, though an onSend hook is async', async (_, options) => {
    const handler = vi.fn(answer)
    const sent = []
    const app = await limited(options)
    app.addHook('onSend', async (_request, reply) => {
      await nextTurn()
      sent.push(reply.statusCode)
    })
    expect(await (await listen(app.get('/', handler))).statuses(3)).toEqual([200, 429, 429])
    expect([handler.mock.calls.length, sent]).toEqual([1, [200, 429, 429]])
  })

  test("keeps its body under a route's 429 schema", async () => {
    const schema = { response: { 429: { type: 'object', properties: { message: { type: 'string' } } } } }
    const client = await listen((await limited(hourly(1))).get('/', { schema }, answer))
    await client.send()
    expect((await client.send()).body).toMatchObject({ statusCode: 429, retryAfter: 3600, rule: 'default' })
  })

  test('carries the headers of an earlier CORS hook, whose preflights cost nothing', async () => {
    const app = Fastify().addHook('onRequest', async (request, reply) => {
      reply.header('access-control-allow-origin', '*')
      if (request.method === 'OPTIONS') return reply.code(204).send()
    })
    await app.register(rateLimit, hourly(1))
    const client = await listen(app.get('/', answer))
    expect(await client.statuses(['OPTIONS /', 'GET /'])).toEqual([204, 200])
    expect(await client.send()).toMatchObject({
      status: 429,
      headers: { 'access-control-allow-origin': '*' },
    })
  })
})
