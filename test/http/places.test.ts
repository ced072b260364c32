import { setImmediate as nextTurn } from 'node:timers/promises'
import express51 from 'express51'
import Fastify from 'fastify'
import { describe, expect, test } from 'vitest'
import rateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'
import { outcomesOf } from '../../src/limiter/decision.js'
import { ruleOf } from '../../src/policy/rule.js'
import { expresses, hourly, listen, recordingLogger, useStores } from '../support/apps.js'
import { closing } from '../support/frameworks.js'

// Unnamed rules on Redis are told apart by where they are mounted.

const storeOptions = useStores()
const once = () => ({ ...storeOptions('on Redis'), limit: 1, window: '1h' })
const originOf = (req) => ruleOf(outcomesOf(req.rateLimit).at(-1)).origin
const answer = (req, res) => res.json({ endpoint: req.rateLimit.subject.endpoint, ...originOf(req) })
const showError = (error, _req, res, _next) => res.status(500).json(error.message)

const limit = (options) => closing(rateLimit(options))

/** Replaces every handle with a wrapper that forwards its properties, as OpenTelemetry's instrumentation does. */
function traced(app) {
  for (const layer of (app._router ?? app.router ?? app).stack) {
    const original = layer.handle
    if (original.stack || original.settings || layer.route) traced(layer.route ?? original)
    layer.handle = function (req, res, next) {
      return original.call(this, req, res, next)
    }
    for (const key in original)
      if (key !== 'router' || !original._router)
        Object.defineProperty(layer.handle, key, { get: () => original[key] })
  }
  return app
}

describe.each(Object.entries({ ...expresses, 'Express 5.1': express51 }))('%s', (_, express) => {
  test.each([
    [
      'a route of a Router',
      (app, path, limiter) => app.use(path, express.Router().post('/', limiter, answer)),
    ],
    ['a Router', (app, path, limiter) => app.use(path, express.Router().use(limiter).post('/', answer))],
    ['a mount path', (app, path, limiter) => app.use(path, limiter, answer)],
    [
      'an app in a Router',
      (app, path, limiter) => app.use(express.Router().use(path, express().post('/', limiter, answer))),
    ],
  ])('a limiter on %s keeps its counts when a deploy mounts an equal one before it', async (_, mount) => {
    const options = once()
    const before = await listen(mount(express(), '/:org/otp', limit(options)))
    expect(await before.statuses(['POST /a/otp'])).toEqual([200])
    const after = await listen(
      mount(mount(express(), '/:org/invite', limit(options)), '/:org/otp', limit(options)),
    )
    expect(await after.statuses(['POST /b/OTP', 'POST /b/invite'])).toEqual([429, 200])
  })

  test('servers agree on a Router with several mount paths, whichever is asked for first', async () => {
    for (const mount of [
      (router) => express().use('/v1', router).use('/v2', router),
      (router) => express().use(['/v1', '/v2'], router),
      (router) => express().use(/^\/v\d/, router),
    ]) {
      const options = once()
      const server = () => listen(mount(express.Router().get('/', limit(options), answer)))
      const [one, two] = [await server(), await server()]
      expect([await one.statuses(['GET /v1']), await two.statuses(['GET /v2'])]).toEqual([[200], [429]])
    }
  })

  test('a server under tracing has the same counts and endpoints as one without', async () => {
    const options = { ...once(), limit: 2 }
    const build = () => {
      const users = express.Router().use(limit(options)).get('/:id', answer)
      return express()
        .all('/users/:any', (_req, _res, next) => next())
        .use('/users', users)
        .get('/own', limit(options), answer)
    }
    const [plain, tracing] = [await listen(build()), await listen(traced(build()))]
    for (const [path, endpoint] of [
      ['/users/7', 'GET /users/:id'],
      ['/own', 'GET /own'],
    ]) {
      for (const server of [plain, tracing])
        expect((await server.send(`GET ${path}`)).body.endpoint).toBe(endpoint)
      expect(await tracing.statuses([`GET ${path}`])).toEqual([429])
    }
  })

  test('before its first request, an unnamed limiter asks for a name, and a named rule beside it works', async () => {
    const middleware = limit({ ...once(), rules: { named: { limit: 9, window: '1h' } } })
    const { limiter } = middleware
    const caller = { ip: '127.0.0.1' }
    for (const early of [
      limiter.block(caller, '1h', { rule: 'default' }),
      limiter.consume(caller),
      limiter.acquire(caller),
    ])
      await expect(early).rejects.toThrow(/first request.*`name`/)
    await limiter.block(caller, '1h', { rule: 'named' })
    const client = await listen(express().get('/', middleware, answer))
    expect((await client.send()).body.rule).toBe('named')
    await limiter.reset(caller, { rule: 'named' })
    await limiter.block(caller, '1h', { rule: 'default' })
    expect((await client.send()).body.rule).toBe('default')
  })

  describe('a limiter that is made while the app runs', () => {
    const perTenant = (options) => {
      const limiters = {}
      return (req, res, next) => {
        limiters[req.path] ??= limit(options)
        limiters[req.path](req, res, next)
      }
    }
    const perRequest = (options) => (req, res, next) => limit(options)(req, res, next)
    const serving = (middleware) => listen(express().use(middleware, (_req, res) => res.end(), showError))

    test.each([perTenant, perRequest])('asks for a name, every time: %o', async (lazy) => {
      const client = await serving(lazy(once()))
      for (const target of ['GET /a', 'GET /b', 'GET /a'])
        expect((await client.send(target)).body).toMatch(/running.*`name`/)
    })

    test('also when it is made ahead of its first request', async () => {
      const options = once()
      const client = await serving(async (req, res, next) => {
        const middleware = limit(options)
        await nextTurn()
        middleware(req, res, next)
      })
      // The first cannot be told from one that was made at start-up.
      expect(await client.statuses(3)).toEqual([200, 500, 500])
    })

    test('limits, with a name', async () => {
      expect(await (await serving(perRequest({ ...once(), name: 'api' }))).statuses(2)).toEqual([200, 429])
    })

    test.each([
      [perRequest, [expect.stringContaining('call rateLimit() once')]],
      [perTenant, []],
    ])('in process, is warned of only if it is not kept: %o', async (lazy, expected) => {
      const { logger, warnings } = recordingLogger()
      await (await serving(lazy({ logger }))).statuses([...'aabcdefg'].map((tenant) => `GET /${tenant}`))
      expect(warnings).toEqual(expected)
    })
  })

  test('the place that format 1 had is still known', async () => {
    const options = once()
    const app = express().use('/root', limit(options), answer)
    for (const path of ['/a', '/b']) app.use(path, express.Router().get('/', limit(options), answer))
    const client = await listen(app.use('/sub', express().post('/x', limit(options), answer)))
    const places = []
    for (const target of ['GET /root', 'GET /a', 'GET /b', 'POST /sub/x'])
      places.push((await client.send(target)).body.format1Place)
    expect(places).toEqual(['', 'get /', 'get /1', '/subpost /x'])
  })
})

describe.each(['in process', 'on Redis'])('two Fastify registrations around a route, %s', (store) => {
  test.each([
    ['unnamed rules', hourly(100), hourly(50), { limit: 4 }],
    ['named rules', { rules: { a: hourly(100) } }, { rules: { b: hourly(50) } }, hourly(4)],
    ['a rule of the route', hourly(100), hourly(50), { rules: { login: hourly(4) } }],
    ['a group', hourly(100), hourly(50), { limit: 4, group: 'exports' }],
  ])("let the route's own limit of 4 pass: %s", async (_, outer, inner, own) => {
    const { logger, warnings } = recordingLogger()
    const options = { ...storeOptions(store), logger }
    const app = await Fastify().register(fastifyRateLimit, { ...options, ...outer })
    app.register(async (child) => {
      await child.register(fastifyRateLimit, { ...options, ...inner })
      child.get('/', { config: { rateLimit: own } }, async () => 'ok')
    })
    expect(await (await listen(app)).statuses(5)).toEqual([200, 200, 200, 200, 429])
    await app.close()
    expect(warnings).toEqual([])
  })
})
