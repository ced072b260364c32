import { once } from 'node:events'
import http from 'node:http'
import http2 from 'node:http2'
import net from 'node:net'
import { setImmediate as nextTurn } from 'node:timers/promises'
import websocket from '@fastify/websocket'
import express from 'express'
import * as fc from 'fast-check'
import Fastify from 'fastify'
import { describe, expect, onTestFinished, test } from 'vitest'
import expressRateLimit from '../../src/express.js'
import rateLimit from '../../src/fastify.js'
import { recordingLogger } from '../support/apps.js'
import { closing } from '../support/frameworks.js'
import { until } from '../support/until.js'

const SLOTS = 500
const rules = {
  slots: { by: 'global', limit: SLOTS, window: '1h', algorithm: 'concurrency' },
  guard: { by: 'global', limit: 10_000, window: '1h', count: 'failures' },
}
const left = async (limiter) => (await limiter.peek('anyone')).rules.map(({ remaining }) => remaining)

async function turns(count) {
  for (let i = 0; i < count; i++) await nextTurn()
}

async function listening(app) {
  const sessions = []
  app.server.on('session', (session) => sessions.push(session))
  await app.listen({ host: '127.0.0.1', port: 0 })
  onTestFinished(() => {
    // Node never ends a session that has a reset stream with unsent data.
    for (const session of sessions) session.destroy()
    return app.close()
  })
  return app.server.address().port
}

/** Each sends a request, and returns the ways in which its client can leave. */
const clients = {
  'HTTP/1.1'(port, method, path) {
    const socket = net.connect(port, '127.0.0.1').on('error', () => {})
    // The second request is pipelined behind the first.
    socket.resume().write(`${method} ${path} HTTP/1.1\r\nhost: test\r\n\r\n`.repeat(2))
    return [() => socket.destroy(), () => socket.end(), () => socket.resetAndDestroy()]
  },
  'HTTP/2'(port, method, path) {
    const socket = net.connect(port, '127.0.0.1').on('error', () => {})
    const session = http2.connect(`http://127.0.0.1:${port}`, { createConnection: () => socket })
    const stream = session.on('error', () => {}).request({ ':method': method, ':path': path })
    stream.on('error', () => {}).resume()
    onTestFinished(() => session.destroy())
    return [
      () => stream.close(http2.constants.NGHTTP2_CANCEL),
      () => session.destroy(),
      () => socket.destroy(),
    ]
  },
}

describe.each(Object.keys(clients))('on %s', (version) => {
  async function start(options = {}) {
    const app = Fastify({ http2: version === 'HTTP/2', forceCloseConnections: true })
    const seen = { charged: 0, handled: 0, streamed: 0, read: 0 }
    const slow = (request) => turns(Number(request.query.wait ?? 0)).then(() => false)
    await app.register(rateLimit, { rules, skip: slow, ...options })
    app.limiter.on('decision', () => seen.charged++)
    app.addHook('preHandler', async () => void seen.handled++)
    app.get('/silent', (_request, reply) => void reply.hijack())
    app.get('/stream', (_request, reply) => {
      seen.streamed++
      reply.hijack().raw.writeHead(200).write('data: x\n\n')
    })
    app.get('/paused', (request, reply) => {
      request.raw.stream.pause()
      reply.hijack()
    })
    app.get('/reading', (request, reply) => {
      request.raw.on('end', () => seen.read++).resume()
      reply.hijack()
    })
    // More than HTTP/2 sends to a client that does not read.
    app.get('/large', (_request, reply) => void reply.hijack().raw.end(Buffer.alloc(200_000)))
    app.get('/wrong', async (_request, reply) => reply.code(401).send())
    app.get('/right', async () => 'ok')
    return Object.assign(seen, { limiter: app.limiter, port: await listening(app) })
  }

  test('clients that leave at random moments, in every way, hold no slot and get no failure back', async () => {
    const app = await start()
    const visit = fc.record({
      method: fc.constantFrom('GET', 'HEAD'),
      path: fc.constantFrom('/silent', '/stream', '/wrong'),
      wait: fc.nat(3),
      stay: fc.nat(12),
      way: fc.nat(2),
    })
    for (const { method, path, wait, stay, way } of await fc.sample(visit, { seed: 14, numRuns: 120 })) {
      const leave = clients[version](app.port, method, `${path}?wait=${wait}`)[way]
      await turns(stay)
      leave()
    }
    await turns(20)
    await until(async () => (await left(app.limiter))[0] === SLOTS)
    expect(app.handled).toBeGreaterThan(30)
    expect((await left(app.limiter))[1]).toBe(10_000 - app.charged + app.streamed)
  })

  test.each(['GET', 'HEAD'])('a %s of a stream frees its slot when the client leaves', async (method) => {
    const app = await start()
    const [, , leave] = clients[version](app.port, method, '/stream')
    await until(() => app.handled > 0)
    if (method === 'GET') expect((await left(app.limiter))[0]).toBeLessThan(SLOTS)
    leave()
    await until(async () => (await left(app.limiter))[0] === SLOTS)
  })

  test('a stream is a success as soon as its status is sent', async () => {
    const app = await start()
    const [leave] = clients[version](app.port, 'GET', '/stream')
    await until(() => app.streamed > 0 && app.streamed === app.charged)
    expect(await left(app.limiter)).toEqual([SLOTS - app.streamed, 10_000])
    leave()
  })

  test.runIf(version === 'HTTP/2').each(['/large', '/stream', '/silent'])(
    'a reset of %s with NO_ERROR frees the slot',
    async (path) => {
      const app = await start()
      const session = http2.connect(`http://127.0.0.1:${app.port}`)
      onTestFinished(() => session.destroy())
      const stream = session.request({ ':path': path }).on('error', () => {})
      await until(() => app.handled > 0)
      expect((await left(app.limiter))[0]).toBe(SLOTS - 1)
      stream.close(http2.constants.NGHTTP2_NO_ERROR)
      await until(async () => (await left(app.limiter))[0] === SLOTS)
    },
  )

  test.runIf(version === 'HTTP/2')('so does a reset while the body is unread', async () => {
    const app = await start()
    const session = http2.connect(`http://127.0.0.1:${app.port}`)
    onTestFinished(() => session.destroy())
    const stream = session.request({ ':path': '/paused' }, { endStream: false }).on('error', () => {})
    await until(() => app.handled > 0)
    await new Promise((resolve) => stream.write('unread', resolve))
    stream.close(http2.constants.NGHTTP2_NO_ERROR)
    await until(async () => (await left(app.limiter))[0] === SLOTS)
  })

  test('a stream that its client leaves is not put to isFailure, and stays charged', async () => {
    const app = await start({ isFailure: () => false })
    const [leave] = clients[version](app.port, 'GET', '/stream')
    await until(() => app.streamed > 0)
    leave()
    await until(async () => (await left(app.limiter))[0] === SLOTS)
    expect((await left(app.limiter))[1]).toBe(10_000 - app.charged)
  })

  test('the end of the request body frees no slot', async () => {
    const app = await start()
    const [leave] = clients[version](app.port, 'GET', '/reading')
    await until(() => app.read > 0)
    expect((await left(app.limiter))[0]).toBe(SLOTS - app.charged)
    leave()
  })

  test.each(['GET', 'HEAD'])('a %s that succeeds is given back', async (method) => {
    const app = await start()
    const [leave] = clients[version](app.port, method, '/right')
    await until(async () => app.handled > 0 && `${await left(app.limiter)}` === `${SLOTS},10000`)
    leave()
  })
})

test("a response that emits only 'finish', as under a Lambda adapter, is settled by its status", async () => {
  const middleware = closing(expressRateLimit({ rules }))
  const app = express().use(middleware, (req, res) => res.status(Number(req.query.status)).end())
  for (const status of [200, 401, 200]) {
    const req = new http.IncomingMessage({ remoteAddress: '192.0.2.1', destroy() {} })
    const res = new http.ServerResponse(Object.assign(req, { method: 'GET', url: `/?status=${status}` }))
    res.end = () => setImmediate(() => res.emit('finish'))
    app(req, res)
    await once(res, 'finish')
  }
  expect(await left(middleware.limiter)).toEqual([SLOTS, 9999])
})

describe('a WebSocket handshake', () => {
  const HANDSHAKE =
    'GET /live HTTP/1.1\r\nhost: test\r\nconnection: upgrade\r\nupgrade: websocket\r\n' +
    'sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n'
  const fails = () => Promise.reject(new Error('no answer'))

  describe.each(['before', 'after'])('with headgate registered %s the WebSocket plugin', (order) => {
    test.each([
      [429, { limit: 0 }],
      [429, { limit: 0, onLimit: async () => 'no' }],
      [429, { limit: 0, onLimit: fails }],
      [200, { limit: 0, response: 'silent' }],
      [403, { deny: [{ ip: '127.0.0.1' }] }],
      [500, { skip: fails }],
    ])('that gets a %i has its socket closed: %o', async (status, options) => {
      const app = Fastify()
      const plugins = [() => app.register(rateLimit, options), () => app.register(websocket)]
      for (const register of order === 'before' ? plugins : plugins.toReversed()) await register()
      const port = await listening(app.get('/live', { websocket: true }, () => {}))
      const socket = net.connect({ port, host: '127.0.0.1', allowHalfOpen: true }).on('error', () => {})
      onTestFinished(() => socket.destroy())
      socket.write(HANDSHAKE)
      const response = String(await once(socket, 'data'))
      expect(response).toContain(`HTTP/1.1 ${status}`)
      expect(response).toMatch(/^connection: close/im)
      await until(
        () => new Promise((resolve) => app.server.getConnections((_, count) => resolve(count === 0))),
      )
    })
  })

  test.each([
    ['is accepted is a success', 101, 10_000, {}, {}],
    ['is accepted is put to isFailure', 101, 10_000, { isFailure: () => false }, {}],
    ['the WebSocket server refuses is a failure', 401, 9999, {}, { verifyClient: () => false }],
  ])('that %s', async (_, status, remaining, own, options) => {
    const app = await Fastify().register(websocket, { options })
    await app.register(rateLimit, { rules, ...own })
    const port = await listening(app.get('/live', { websocket: true }, () => {}))
    const socket = net.connect(port, '127.0.0.1').on('error', () => {})
    onTestFinished(() => socket.destroy())
    socket.write(HANDSHAKE)
    expect(String(await once(socket, 'data'))).toContain(`HTTP/1.1 ${status}`)
    if (status === 101) expect(await left(app.limiter)).toEqual([SLOTS - 1, remaining])
    socket.destroy()
    await until(async () => (await left(app.limiter))[0] === SLOTS)
    expect((await left(app.limiter))[1]).toBe(remaining)
  })

  test('that has no socket needs no address, unless a rule counts by one', async () => {
    const { logger, warnings } = recordingLogger()
    const app = await Fastify({ trustProxy: 'loopback' }).register(websocket)
    await app.register(rateLimit, { logger })
    onTestFinished(() => app.close())
    app.get('/free', { websocket: true, config: { rateLimit: false } }, () => {})
    app.get('/global', { websocket: true, config: { rateLimit: { by: 'global' } } }, () => {})
    await app.get('/counted', { websocket: true }, () => {}).ready()
    for (const path of ['/free', '/global']) (await app.injectWS(path)).terminate()
    expect(warnings).toEqual([])
    ;(await app.injectWS('/counted')).terminate()
    expect(warnings).toEqual([expect.stringContaining('without an address')])
  })
})
