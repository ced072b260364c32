import { setImmediate as nextTurn } from 'node:timers/promises'
import { Hono } from 'hono'
import { cors } from 'hono/cors'
import { describe, expect, test, vi } from 'vitest'
import fetchRateLimit from '../../src/fetch.js'
import honoRateLimit from '../../src/hono.js'
import { listen, recordingLogger } from '../support/apps.js'
import { closing, listenerOf } from '../support/frameworks.js'

// Without Node's request and response, as on Bun and Deno and in Next.js.

const once = { limit: 1, window: '1h', by: 'global' }
const slot = { ...once, algorithm: 'concurrency' }
const request = (init = {}) => new Request('http://app.test/', init)

const wrappers = {
  fetch: (options, handler) => closing(fetchRateLimit(options))(handler),
  Hono: (options, handler) =>
    new Hono().use(closing(honoRateLimit(options))).all('/', (c) => handler(c.req.raw)).fetch,
}

describe.each(Object.entries(wrappers))('%s', (_, wrap) => {
  test('a redirect, whose headers are immutable, gets the quota headers', async () => {
    const response = await wrap(once, () => Response.redirect('http://app.test/next', 307))(request())
    expect([response.status, Object.fromEntries(response.headers)]).toMatchObject([
      307,
      { location: 'http://app.test/next', 'x-ratelimit-remaining': '0' },
    ])
  })

  test('so does a response that was fetched, with its body and cookies whole', async () => {
    const { url } = await listen((_req, res) => res.setHeader('set-cookie', ['a=1', 'b=2']).end('upstream'))
    const response = await wrap(once, () => fetch(url))(request())
    expect(response.headers.get('x-ratelimit-limit')).toBe('1')
    expect([await response.text(), response.headers.getSetCookie()]).toEqual(['upstream', ['a=1', 'b=2']])
  })

  test("a fetched response gets our quota headers in place of the upstream's", async () => {
    const { url } = await listen((_req, res) => res.setHeader('x-ratelimit-limit', '5000').end())
    const response = await wrap(once, () => fetch(url))(request())
    expect(response.headers.get('x-ratelimit-limit')).toBe('1')
  })

  test("onLimit's response keeps its own headers, and gains the rest", async () => {
    const headers = { 'retry-after': '7', 'cache-control': 'max-age=5' }
    const onLimit = () => new Response('wait', { status: 429, headers })
    const handler = wrap({ ...once, onLimit }, () => new Response())
    await handler(request())
    const response = await handler(request())
    expect(Object.fromEntries(response.headers)).toMatchObject({ ...headers, 'x-ratelimit-limit': '1' })
  })

  test.each([
    ['ends', ({ source }) => source.close()],
    ['fails', ({ source }) => source.error(new Error('the source failed'))],
    ['is cancelled', ({ reader }) => reader.cancel()],
    ['loses its client', ({ client }) => client.abort()],
  ])('a slot is held until a streamed body %s', async (_, end) => {
    let source
    const start = (controller) => {
      source = controller
    }
    const handler = wrap(slot, () => new Response(new ReadableStream({ start })))
    const client = new AbortController()
    const streaming = request({ signal: client.signal })
    const reader = (await handler(streaming)).body.getReader()
    source.enqueue(new Uint8Array([7]))
    expect([...(await reader.read()).value]).toEqual([7])
    expect((await handler(request())).status).toBe(429)

    await end({ source, reader, client, streaming })
    await nextTurn()
    expect((await handler(request())).status).toBe(200)
  })

  test.each([
    ['a whole body that nobody reads', {}, () => new Response('done')],
    ['no body', {}, () => new Response(null, { status: 204 })],
    ['the unsent stream of a HEAD request', { method: 'HEAD' }, () => new Response(new ReadableStream())],
  ])('%s holds no slot', async (_, init, respond) => {
    const handler = wrap(slot, respond)
    await handler(request(init))
    await nextTurn()
    expect((await handler(request(init))).ok).toBe(true)
  })

  test("response: 'close' asks the server to close the connection", async () => {
    const response = await wrap({ ...once, limit: 0, response: 'close' }, () => new Response())(request())
    expect([response.status, response.headers.get('connection')]).toEqual([429, 'close'])
  })

  test('a stream that holds a slot is a success from its start', async () => {
    const rules = { guard: { ...once, count: 'failures' }, slots: { ...slot, limit: 2 } }
    const handler = wrap({ rules }, () => new Response(new ReadableStream()))
    const statuses = []
    for (let i = 0; i < 3; i++) statuses.push((await handler(request())).status)
    expect(statuses).toEqual([200, 200, 429])
  })

  test('a success is given back before its body is read, and a guess whose client left is not', async () => {
    const client = new AbortController()
    const handler = wrap({ ...once, count: 'failures' }, ({ method }) => {
      if (method === 'POST') client.abort()
      return new Response('ok')
    })
    const statuses = []
    for (const init of [{}, {}, { method: 'POST', signal: client.signal }, {}])
      statuses.push((await handler(request(init))).status)
    expect(statuses).toEqual([200, 200, 200, 429])
  })
})

test("Hono on Node's server takes a stream for a success from its start", async () => {
  const guard = closing(honoRateLimit({ ...once, count: 'failures' }))
  const stream = () => new ReadableStream({ start: (source) => source.enqueue(new Uint8Array([7])) })
  const { url } = await listen(listenerOf(new Hono().use(guard).get('/', () => new Response(stream())).fetch))
  expect([(await fetch(url)).status, (await fetch(url)).status]).toEqual([200, 200])
})

describe('fetch', () => {
  test("functions get the handler's arguments, and the handler the decision", async () => {
    const identify = { ip: (_request, server) => server.address }
    const limited = closing(fetchRateLimit({ identify, limit: (_request, server) => server.limit }))
    const handler = limited((request, server) => Response.json([request.rateLimit, server]))
    const server = { address: '203.0.113.9', limit: 7 }
    expect(await (await handler(request(), server)).json()).toMatchObject([
      { subject: { ip: '203.0.113.9' }, remaining: 6 },
      server,
    ])
  })

  test.each([
    [{}],
    [{ ...once, by: ['method', 'ip'] }],
    [{ ...once, by: 'user', identify: { user: () => 'ada' } }],
    [{ ...once, deny: [{ ip: '192.0.2.1' }] }],
    [{ ...once, routes: { '/a': { by: 'ip' } } }],
  ])('%o needs identify.ip', (options) => {
    expect(() => fetchRateLimit(options)).toThrow(/'ip'.*identify|identify.ip is missing/)
  })

  test.each([
    [once, false],
    [slot, true],
    [{ ...once, count: 'failures' }, true],
    [{ ...once, algorithm: 'leaky-bucket' }, true],
  ])(
    'the signal, which is costly to make, is read before the decision only if needed: %o',
    async (options, isRead) => {
      const lazy = request()
      const read = vi.spyOn(lazy, 'signal', 'get')
      const answer = wrappers.fetch(options, () => new Response())(lazy)
      expect(read.mock.calls.length > 0).toBe(isRead)
      await answer
    },
  )

  test('a handler that gives no response, as after an upgrade on Bun, is left alone', async () => {
    expect(await wrappers.fetch(slot, () => undefined)(request())).toBeUndefined()
  })
})

describe('Hono', () => {
  test.each([
    ['Bun', (address) => ({ requestIP: () => ({ address }) })],
    ['Deno', (hostname) => ({ remoteAddr: { hostname } })],
  ])('reads the address on %s', async (_, bindingsOf) => {
    const { logger } = recordingLogger()
    const app = new Hono().use(closing(honoRateLimit({ limit: 1, trustProxy: '10.0.0.1', logger })))
    app.get('/', (c) => c.text(c.get('rateLimit').subject.ip))
    const seen = []
    for (const address of ['192.0.2.1', '10.0.0.1']) {
      const forwarded = request({ headers: { 'x-forwarded-for': '198.51.100.7' } })
      seen.push(await (await app.fetch(forwarded, bindingsOf(address))).text())
    }
    expect(seen).toEqual(['192.0.2.1', '198.51.100.7'])
  })

  test('a refusal keeps the headers of CORS', async () => {
    const app = new Hono().use(cors(), closing(honoRateLimit({ ...once, limit: 0 })))
    const { status, headers } = await app.request('/')
    expect([status, headers.get('access-control-allow-origin')]).toEqual([429, '*'])
  })

  test.each([
    ['with c.header', (c) => c.header('retry-after', '7')],
    ['with c.text', (c) => c.text('wait', 429, { 'retry-after': '7' })],
    ['on the usual response', (_c, response) => response.headers.set('retry-after', '7')],
  ])('a header that onLimit sets %s is kept, beside those of CORS', async (_, onLimit) => {
    const app = new Hono().use(cors(), closing(honoRateLimit({ ...once, onLimit })))
    await app.request('/')
    expect(Object.fromEntries((await app.request('/')).headers)).toMatchObject({
      'retry-after': '7',
      'x-ratelimit-limit': '1',
      'access-control-allow-origin': '*',
    })
  })

  test("the endpoint is the handler's pattern, with its base path, whatever middleware lies between", async () => {
    const pass = (_c, next) => next()
    const users = new Hono()
      .get('/*', pass)
      .get('/:id', pass, (c) => c.text(c.get('rateLimit').subject.endpoint))
    const app = new Hono()
      .use(closing(honoRateLimit(once)))
      .use('/users/*', pass)
      .route('/users', users)
    expect(await (await app.request('/users/7')).text()).toBe('GET /users/:id')
  })
})
