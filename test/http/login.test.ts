import Fastify from 'fastify'
import { describe, expect, onTestFinished, test } from 'vitest'
import rateLimit from '../../src/fastify.js'
import { createLimiter } from '../../src/index.js'
import { frameworks, frameworksAndStores, header, serve, statusOf, useStores } from '../support/apps.js'
import { until } from '../support/until.js'

const storeOptions = useStores()
const guard = { limit: 2, window: '1h', count: 'failures' }
const wrong = { 'x-status': 401 }

describe.each(frameworks)('%s', (framework) => {
  test.each([
    ['failures', [200, 200, 401, 401, 429]],
    ['successes', [401, 401, 200, 200, 429]],
  ])('counting %s, an async isFailure is awaited', async (count, expected) => {
    const app = await serve(framework, {
      ...guard,
      count,
      isFailure: async (_req, res) => statusOf(res) === 401,
    })
    const seen = []
    for (const status of [...expected.slice(0, 4), 200])
      seen.push(...(await app.statuses(1, { 'x-status': status })))
    expect(seen).toEqual(expected)
  })

  test('an isFailure that rejects gives nothing back, and is warned of', async () => {
    const app = await serve(framework, { ...guard, isFailure: () => Promise.reject(new Error('no verdict')) })
    expect(await app.statuses(3)).toEqual([200, 200, 429])
    expect(app.warnings).toEqual([expect.stringContaining('no verdict')])
  })
})

describe.each(frameworksAndStores)('%s, %s', (framework, store) => {
  /** Fails `failures` times, and leaves `open` attempts in their handlers. */
  async function start(rule, { failures, open, outcome = {} }) {
    const app = await serve(framework, {
      ...storeOptions(store),
      rules: { login: rule },
      headers: 'ietf-draft-10',
    })
    await app.statuses(failures, wrong)
    const attempts = Array.from({ length: open }, () => app.send('GET /', { 'x-hold': 'yes', ...outcome }))
    await until(() => app.handled.length === failures + open)
    const finish = async () => {
      app.release()
      await Promise.all(attempts)
      await until(() => app.closed === app.arrived)
    }
    return { app, finish }
  }

  describe.each([
    ['a limit', guard],
    ['a lockout', { ...guard, blockFor: '1h' }],
  ])('under %s', (_, rule) => {
    test('a denial that is due to attempts in flight says a second, which is true if they succeed', async () => {
      const { app, finish } = await start(rule, { failures: 0, open: 2 })
      expect(await app.send()).toMatchObject({
        status: 429,
        headers: { 'retry-after': '1', ratelimit: '"login";r=0;t=1' },
        body: { retryAfter: 1 },
      })
      await finish()
      expect(await app.statuses(1)).toEqual([200])
    })

    test('once the last attempt has failed too, it says the whole wait', async () => {
      const { app, finish } = await start(rule, { failures: 1, open: 1, outcome: wrong })
      expect((await app.send()).body.retryAfter).toBe(1)
      await finish()
      expect((await app.send()).body.retryAfter).toBeGreaterThan(3500)
    })
  })
})

describe('with an attempt in flight, a denial says the whole wait', () => {
  async function start(options) {
    const app = await serve('Fastify 5', { ...guard, limit: 5, ...options })
    app.sendAndAbandon('GET /', { 'x-hold': 'yes', cost: 1 })
    await until(() => app.handled.length === 1)
    return app
  }

  test('if finished failures alone leave no room', async () => {
    const app = await start({ cost: (req) => Number(req.headers.cost) })
    await app.send('GET /', { cost: 4, ...wrong })
    expect((await app.send('GET /', { cost: 2 })).body.retryAfter).toBe(3600)
  })

  test('if the client was blocked by hand', async () => {
    const app = await start({ blockFor: '1m' })
    await app.limiter.block({ ip: '127.0.0.1' }, '2h')
    expect((await app.send()).body.retryAfter).toBe(7200)
  })

  test('if the client was blocked by hand under a full count', async () => {
    const app = await start({ limit: 1 })
    await app.limiter.block({ ip: '127.0.0.1' }, '2h')
    expect((await app.send()).body.retryAfter).toBe(7200)
  })

  test("if the attempt is another client's", async () => {
    const app = await start({})
    const other = { 'x-forwarded-for': '192.0.2.1', ...wrong }
    await app.statuses(5, other)
    expect((await app.send('GET /', other)).body.retryAfter).toBe(3600)
  })
})

test('an attempt that ends does not hide one that is still in flight', async () => {
  const app = await serve('Fastify 5', guard)
  app.sendAndAbandon('GET /', { 'x-hold': 'yes' })
  await until(() => app.handled.length === 1)
  await app.send('GET /', wrong)
  await until(() => app.closed === 1)
  expect((await app.send()).body.retryAfter).toBe(1)
})

test('isFailure is asked when a stream has ended, not when it starts', async () => {
  const app = Fastify()
  onTestFinished(() => app.close())
  await app.register(rateLimit, { ...guard, isFailure: (request) => request.wasWrong === true })
  app.get('/', (request, reply) => {
    reply.hijack().raw.writeHead(200).write('checking')
    request.wasWrong = true
    reply.raw.end()
  })
  const seen = []
  for (let i = 0; i < 3; i++) seen.push((await app.inject('/')).statusCode)
  expect(seen).toEqual([200, 200, 429])
})

describe('the reset after a good login', () => {
  test.each([
    ['an attribute', { by: ['account', 'ip'] }],
    [
      'a function',
      { by: (request) => (typeof request.body.account === 'string' ? request.body.account : null) },
    ],
  ])('does not clear the count of callers who lack %s', async (_, counted) => {
    const app = Fastify()
    onTestFinished(() => app.close())
    const account = ({ body }) => (typeof body.account === 'string' ? body.account : undefined)
    await app.register(rateLimit, { identify: { account }, rules: { login: { ...guard, ...counted } } })
    // Validation, which comes after the guard, turns ['ada'] into 'ada'.
    const schema = { body: { type: 'object', properties: { account: { type: 'string' } } } }
    app.post('/', { schema }, async (request, reply) => {
      if (request.body.account !== 'mallory') return reply.code(401).send()
      await app.limiter.reset(request.rateLimit.subject)
    })
    const seen = []
    for (const name of ['ada', 'mallory', 'ada', 'ada'])
      seen.push((await app.inject({ method: 'POST', url: '/', body: { account: [name] } })).statusCode)
    expect(seen).toEqual([401, 200, 401, 429])
  })

  test('an operator can still clear that count, by naming only the address', async () => {
    const app = await serve('Express 5', {
      ...guard,
      by: 'account',
      identify: { account: header('account') },
    })
    expect(await app.statuses(3, wrong)).toEqual([401, 401, 429])
    await app.limiter.reset({ ip: '127.0.0.1' })
    expect(await app.statuses(1)).toEqual([200])
  })

  test('the same holds without HTTP', async () => {
    const limiter = createLimiter({ by: 'account', limit: 1, window: '1h' })
    onTestFinished(() => limiter.close())
    const nameless = { account: undefined, ip: '192.0.2.1' }
    await limiter.consume(nameless)
    await limiter.reset(nameless)
    expect((await limiter.consume(nameless)).allowed).toBe(false)
  })
})
