import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import net from 'node:net'
import { PassThrough } from 'node:stream'
import { text } from 'node:stream/consumers'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { builders, expresses } from './frameworks.js'
import { RedisServer } from './redis.js'

export { expresses }
export const hourly = (limit, rest = {}) => ({ limit, window: '1h', ...rest })
export const frameworks = Object.keys(builders)
/** Those that know where a limiter is mounted, so that its rule needs no name. */
export const mountAware = ['Fastify 5', ...Object.keys(expresses)]
/** Those that are Express or Fastify, or run on one, and so have its router and its proxy setting. */
export const onExpressOrFastify = [...mountAware, 'Nest on Express', 'Nest on Fastify']
/** Those that have route patterns. */
export const routed = frameworks.filter((name) => name !== 'node' && name !== 'fetch')
const ONLY_IN_PROCESS = ['node', 'Hono 5', 'Nest on Express']
/** To keep the suite quick, the thinner adapters take one store each. */
export const frameworksAndStores = [
  ...[...mountAware, ...ONLY_IN_PROCESS].map((name) => [name, 'in process']),
  ...frameworks.filter((name) => !ONLY_IN_PROCESS.includes(name)).map((name) => [name, 'on Redis']),
]

/** Where the fake clock starts: a whole minute, in epoch milliseconds. */
export const START = Date.UTC(2030, 0, 1, 12)

/** Starts a Redis for the calling file. The result gives the options for an empty store. */
export function useStores() {
  const redis = new RedisServer([])
  beforeAll(() => redis.start())
  afterAll(() => redis.stop())
  return (store) => (store === 'on Redis' ? { redis: redis.url, prefix: randomUUID(), timeout: '10s' } : {})
}

export const header = (name) => (req) => req.headers[name]

export const statusOf = (res) => res.statusCode ?? res.status

export const limitHeaders = (response) =>
  Object.fromEntries(Object.entries(response.headers).filter(([name]) => /ratelimit|retry-after/.test(name)))

export const remaining = (response) => Number(response.headers['x-ratelimit-remaining'])

export function recordingLogger() {
  const warnings = []
  return { warnings, logger: { warn: (message) => warnings.push(message), info() {} } }
}

/**
 * Makes a Fastify app, or any request listener, listen until the test ends, and returns a client for it.
 * The client sends paths exactly as written, which `fetch` does not.
 */
export async function listen(app, socketPath = undefined) {
  const where = socketPath ? { path: socketPath } : { host: '127.0.0.1', port: 0 }
  const server = app.server ?? http.createServer(app)
  await (app.server ? app.listen(where) : once(server.listen(where), 'listening'))
  const destination = socketPath ? { socketPath } : { host: where.host, port: server.address().port }
  const agent = new http.Agent({ keepAlive: true })
  onTestFinished(async () => {
    agent.destroy()
    server.closeAllConnections()
    await (app.server ? app.close() : once(server.close(), 'close'))
  })

  async function send(target = 'GET /', headers = {}, { signal = undefined, body = undefined } = {}) {
    const [method, path] = target.split(' ')
    const request = http.request({ ...destination, agent, method, path, headers, signal })
    const [response] = await once(request.on('error', () => {}).end(body), 'response')
    const received = await text(response)
    const isJson = received !== '' && response.headers['content-type']?.includes('json')
    return {
      status: response.statusCode,
      headers: response.headers,
      body: isJson ? JSON.parse(received) : received,
    }
  }

  /** The statuses of requests sent one after another: a number of `GET /`, or a list of targets. */
  async function statuses(targets, headers = {}) {
    const seen = []
    for (const target of Array.isArray(targets) ? targets : Array(targets).fill('GET /')) {
      seen.push((await send(target, headers)).status)
    }
    return seen
  }

  /** Sends a request, and returns a function that hangs up on it. */
  function sendAndAbandon(target, headers = {}) {
    const controller = new AbortController()
    send(target, headers, { signal: controller.signal }).catch(() => {})
    return () => controller.abort()
  }

  /** Sends requests in one write, without waiting for answers, and returns the connection. */
  function pipeline(targets, headerLines = '') {
    const socket = net.connect(destination.port, destination.host).on('error', () => {})
    socket.write(targets.map((target) => `${target} HTTP/1.1\r\nhost: test\r\n${headerLines}\r\n`).join(''))
    return socket
  }

  return { url: `http://${destination.host}:${destination.port}`, send, statuses, sendAndAbandon, pipeline }
}

/**
 * The same app on any framework, behind one limiter, or several when `options` is a list.
 *
 * Its handlers answer `{ route, decision }`, and obey these request headers: `x-status` sets the status,
 * `x-throw` throws, `x-hold` waits for `release()`, `x-stream` sends a body that ends at `release()`.
 * `x-forwarded-for` is trusted from loopback.
 * `headers` are set and `before(req)` is awaited ahead of the limiters, and `onHandle(req, limiters)` in the handler.
 * Without Redis, time stands still until `advance(ms)`.
 */
export async function serve(framework, options, shape = {}) {
  const { routes = ['GET /'], trustProxy = 'loopback', before, onHandle, socketPath, outage = false } = shape
  const { warnings, logger } = recordingLogger()
  const seen = { warnings, handled: [], errors: [], arrived: 0, closed: 0 }
  const held = []
  const limiters = []
  let now = START
  const stack = [options]
    .flat()
    .map((own) => ({ logger, ...(own.redis ? {} : { clock: () => now }), ...own }))

  async function handle(route, req) {
    seen.handled.push(req.headers['x-id'] ?? route)
    await onHandle?.(req, limiters)
    if (req.headers['x-hold']) await new Promise((resolve) => held.push(resolve))
    if (req.headers['x-throw']) throw new Error('the handler failed')
    if (req.headers['x-stream']) {
      const stream = new PassThrough()
      stream.write('first')
      held.push(() => stream.end())
      return [200, stream]
    }
    return [Number(req.headers['x-status'] ?? 200), { route, decision: req.rateLimit }]
  }

  function watch(response, next, setHeader = (name, value) => response.setHeader(name, value)) {
    seen.arrived++
    for (const name in shape.headers) setHeader(name, shape.headers[name])
    response.on('close', () => seen.closed++)
    if (before) before(response.req).then(() => next())
    else next()
  }

  const app = await builders[framework]({
    framework,
    trustProxy,
    stack,
    routes,
    limiters,
    errors: seen.errors,
    watch,
    handle,
  })
  const outages = []
  for (const limiter of limiters) limiter.on('degraded', (error) => outages.push(error))
  const client = await listen(app, socketPath)
  const release = () => {
    for (const resolve of held.splice(0)) resolve()
  }
  onTestFinished(() => {
    release()
    if (!outage) expect(outages).toEqual([])
  })
  return Object.assign(seen, client, { limiter: limiters[0], release, advance: (ms) => (now += ms) })
}
