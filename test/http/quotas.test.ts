import Fastify from 'fastify'
import { describe, expect, test, vi } from 'vitest'
import rateLimit from '../../src/fastify.js'
import { frameworks, header, listen, serve } from '../support/apps.js'
import { until } from '../support/until.js'

const hourly = (limit, rest = {}) => ({ by: 'user', limit, window: '1h', ...rest })
const identify = { user: header('user') }
const ada = { user: 'ada' }
const usedOf = (entries) => Object.fromEntries(entries.map(({ rule, used }) => [rule, used]))

/** Serves an app whose handler gives its request to the next function in `calls`, and keeps the results. */
async function serveCalling(framework, options, routes = ['GET /']) {
  const pending = []
  const onHandle = (req, [limiter]) => pending.shift()?.(limiter, req)
  const app = await serve(framework, { identify, ...options }, { routes, onHandle })
  async function inHandler(call, target = 'GET /', headers = ada) {
    let result
    pending.push(async (limiter, req) => {
      result = await call(limiter, req)
    })
    const { status } = await app.send(target, headers)
    expect([status, app.errors]).toEqual([200, []])
    return result
  }
  return Object.assign(app, { inHandler })
}

describe.each(frameworks)('%s', (framework) => {
  test('every method takes a request, and reads it as the middleware does', async () => {
    const by = async (req) => req.headers.user
    const options = { rules: { api: hourly(async () => 50, { by }) }, routes: { 'GET /dear': { cost: 10 } } }
    const app = await serveCalling(framework, options, ['GET /', 'GET /dear'])
    expect(await app.inHandler((limiter, req) => limiter.peek(req))).toMatchObject({
      limit: 50,
      remaining: 49,
    })
    expect((await app.inHandler((limiter, req) => limiter.consume(req), 'GET /dear')).remaining).toBe(29)
    expect((await app.inHandler((limiter, req) => limiter.acquire(req, { cost: 2 }))).remaining).toBe(26)
    expect(await app.inHandler((limiter, req) => limiter.usage(req))).toMatchObject([{ used: 25, limit: 50 }])
    await app.inHandler((limiter, req) => limiter.reset(req))
    expect((await app.inHandler((limiter, req) => limiter.peek(req))).remaining).toBe(49)
    await app.inHandler((limiter, req) => limiter.block(req, '1m'))
    await app.inHandler(
      (limiter, req) => limiter.observe(req, { status: 429, headers: { 'retry-after': '9' } }),
      'GET /',
      { user: 'bob' },
    )
    const statuses = ['ada', 'bob', 'eve'].map(async (user) => (await app.send('GET /', { user })).status)
    expect(await Promise.all(statuses)).toEqual([429, 429, 200])
  })

  test('usage covers the rules of other routes, but not those that cannot read the request', async () => {
    const routes = {
      'GET /': false,
      'GET /chat': { cost: { tokens: 40 }, rules: { tokens: hourly(() => 100, { unit: 'tokens' }) } },
      'POST /login': { rules: { login: hourly(5, { by: (req) => req.body.account }) } },
    }
    const app = await serveCalling(framework, { rules: { api: hourly(9) }, routes }, [
      'GET /',
      'GET /chat',
      'POST /login',
    ])
    await app.send('GET /chat', ada)
    expect(usedOf(await app.inHandler((limiter, req) => limiter.usage(req)))).toEqual({ api: 1, tokens: 40 })
    expect(await app.limiter.usage(ada, { rule: 'tokens' })).toEqual([
      { rule: 'tokens', used: 40, resetMs: expect.any(Number) },
    ])
  })

  test('usage shows no limit to a request that is exempt', async () => {
    const app = await serveCalling(framework, {
      identify: { ...identify, plan: () => 'staff' },
      rules: { api: hourly(9) },
      routes: { 'GET /': false },
      exempt: [{ plan: 'staff' }],
    })
    expect(await app.inHandler((limiter, req) => limiter.usage(req))).toEqual([
      { rule: 'api', used: 0, resetMs: expect.any(Number) },
    ])
  })

  test("the subject shows nothing of a rule's functions, and still finds their counts", async () => {
    const rules = {
      perKey: { by: header('user'), limit: () => 1, window: 'day', timeZone: () => 'Asia/Tokyo' },
    }
    const app = await serveCalling(framework, { rules })
    const subject = await app.inHandler((_, req) => req.rateLimit.subject)
    expect({ ...subject }).toEqual({ ip: '127.0.0.1', endpoint: expect.any(String), method: 'GET' })
    expect(await app.limiter.peek(subject)).toMatchObject({ allowed: false, retryAfterMs: 3 * 3_600_000 })
    await expect(app.limiter.reset({ ...subject })).rejects.toThrow('pass the request')
    await app.limiter.reset(subject)
    expect(await app.statuses(2, ada)).toEqual([200, 429])
  })

  test('so does the subject of stacked limiters', async () => {
    const stack = [
      { rules: { perKey: hourly(1, { by: header('user') }) } },
      { rules: { all: hourly(9, { by: 'global' }) } },
    ]
    const app = await serve(framework, stack, {
      onHandle: (req, [first]) => first.reset(req.rateLimit.subject),
    })
    expect(await app.statuses(2, ada)).toEqual([200, 200])
  })

  test("a charge without a request does not guess what a rule's functions would give", async () => {
    const app = await serve(framework, {
      identify,
      rules: { calls: hourly(5, { window: 'month', anchor: () => '2020-01-09' }) },
    })
    await expect(app.limiter.consume(ada)).rejects.toThrow(/anchor of rule 'calls'.*pass the request/)
  })

  test('a caller who is unlimited costs no further call', async () => {
    const read = vi.fn()
    const rules = { calls: hourly({ from: 'quota' }, { window: 'month', anchor: read }) }
    const app = await serve(framework, {
      identify: { ...identify, quota: () => 'unlimited' },
      cost: read,
      rules,
    })
    expect(await app.statuses(1, ada)).toEqual([200])
    expect(read).not.toHaveBeenCalled()
  })

  test('units are settled one by one, keep the slot, and can be settled after the client has left', async () => {
    const rules = {
      perIp: hourly(5, { by: 'ip' }),
      input: hourly(1000, { unit: 'input' }),
      output: hourly(1000, { unit: 'output' }),
      streams: hourly(1, { algorithm: 'concurrency' }),
    }
    let request
    const onHandle = (req, [limiter]) => {
      request = req
      return limiter.settle(req.rateLimit, { input: 700 })
    }
    const app = await serve(
      framework,
      { identify, rules, cost: () => ({ input: 10, output: 500 }) },
      { onHandle },
    )
    const leave = app.sendAndAbandon('GET /', { ...ada, 'x-hold': '1' })
    await until(() => request)
    expect(usedOf(await app.limiter.usage(request))).toEqual({
      perIp: 1,
      input: 700,
      output: 500,
      streams: 1,
    })
    leave()
    await until(() => app.closed === 1)
    await app.limiter.settle(request.rateLimit, { output: 20 })
    expect(usedOf(await app.limiter.usage(request))).toEqual({ perIp: 1, input: 700, output: 20, streams: 0 })
  })

  test.each([
    [{ cost: { token: 1 } }, /cost\.token.*tokens/],
    [{ limit: { from: 'quota' } }, /'quota'.*identify/],
  ])('%j is refused at set-up', async (options, message) => {
    await expect(serve(framework, { limit: 5, unit: 'tokens', ...options })).rejects.toThrow(message)
  })

  test('a rule may count by a wider network than the others', async () => {
    const rules = {
      address: hourly(1, { by: 'ip' }),
      subnet: hourly(2, { by: 'ip', ipv4Prefix: 24, ipv6Prefix: 48 }),
    }
    const app = await serve(framework, { rules })
    const denials = []
    for (const ip of [
      '192.0.2.1',
      '192.0.2.2',
      '64:ff9b::192.0.2.3',
      '192.0.3.1',
      '2001:db8:0:1::1',
      '2001:db8:0:2::1',
      '2001:db8:0:3::1',
    ]) {
      denials.push((await app.send('GET /', { 'x-forwarded-for': ip })).body.rule ?? '')
    }
    expect(denials).toEqual(['', '', 'subnet', '', '', '', 'subnet'])
  })

  test('an address blocks its whole network, and a range is refused', async () => {
    const app = await serve(framework, hourly(5, { by: 'ip', ipv4Prefix: 24 }))
    for (const subject of [{ ip: '192.0.2.0/24' }, '2001:db8::/64'])
      await expect(app.limiter.block(subject, '1h')).rejects.toThrow('pass one address')
    await app.limiter.block({ ip: '192.0.2.1' }, '1h')
    expect(await app.statuses(1, { 'x-forwarded-for': '192.0.2.99' })).toEqual([429])
  })

  test("setPolicy with the same named rule keeps a route's raised limit", async () => {
    const routes = { 'GET /': { limit: 5 } }
    const app = await serve(framework, { name: 'api', limit: 2, window: '1h', routes })
    await app.send()
    app.limiter.setPolicy({ rules: { api: { limit: 2, window: '1h' } }, routes })
    expect(await app.statuses(5)).toEqual([200, 200, 200, 200, 429])
  })
})

test("on Fastify, setPolicy keeps a limit that the route's config raised", async () => {
  const app = Fastify()
  await app.register(rateLimit, { name: 'api', limit: 2, window: '1h' })
  app.get('/', { config: { rateLimit: { limit: 5 } } }, async () => 'ok')
  const client = await listen(app)
  app.limiter.setPolicy({ rules: { api: { limit: 2, window: '1h' } } })
  expect(await client.statuses(6)).toEqual([200, 200, 200, 200, 200, 429])
})

test('on Fastify, a hijacked response has the quota headers', async () => {
  const app = Fastify()
  await app.register(rateLimit, { limit: 2, window: '1h', headers: ['x-ratelimit', 'ietf-draft-10'] })
  app.get('/', (_request, reply) => void reply.hijack().raw.writeHead(200, { 'x-own': '1' }).end('streamed'))
  const { headers } = await (await listen(app)).send()
  expect(headers).toMatchObject({
    'x-own': '1',
    'x-ratelimit-remaining': '1',
    ratelimit: expect.stringContaining('r=1'),
  })
})
