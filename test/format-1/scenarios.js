// What record.js had release 0.1.0 do, and what the tests then ask of today's code.

import { hash } from 'node:crypto'
import { interceptScripts } from '../support/scripts.js'

/** Far off, so that by Redis's real clock nothing expires. */
export const START = Date.UTC(2100, 0, 1)
/** When the data was dumped, after the start. */
export const UPGRADE_MS = 90_000

export const API_KEY = 'demo_live_0123456789abcdefghij'
export const BANNED_KEY = 'demo_live_banned_9876543210zyx'
export const LONG_KEY = `demo_token_${'t'.repeat(80)}`

const USERS = ['ann', 'a|b\n', API_KEY, LONG_KEY].map((user) => ({ user }))
const PAIRS = [
  { user: 'ann', tenant: 'acme' },
  { user: API_KEY, tenant: 'acme' },
  { user: LONG_KEY, tenant: 'acme' },
  { tenant: 'acme', ip: '2001:db8:1234:5678:9abc::1' },
]
const ENDPOINTS = [{ user: 'ann', endpoint: 'GET /reports/:id/attachments' }]
const ALGORITHMS = [
  'rolling-window',
  'fixed-window',
  'sliding-log',
  'sliding-counter',
  'token-bucket',
  'gcra',
  'leaky-bucket',
]

const counted = (name, rule, subjects = USERS) => ({
  options: { name, by: 'user', limit: 20, window: '1m', ...rule },
  subjects,
})

export const counters = {
  ...Object.fromEntries(ALGORITHMS.map((algorithm) => [algorithm, counted('api', { algorithm })])),
  concurrency: counted('api', { algorithm: 'concurrency', limit: 40 }),
  // The formats close a slice differently, so after the upgrade this one is only read.
  'a rolling window in slices': { ...counted('sliced', { limit: 1000 }), onlyRead: true },
  'a calendar month': counted('month', { algorithm: 'fixed-window', window: 'month', limit: 100 }),
  'an unnamed rule': counted(undefined, {}),
  'combined keys': counted('pair', { by: ['user', 'tenant'] }, PAIRS),
  'clients that read like a longer prefix': counted('api', {}, [
    { user: 'customer:7' },
    { user: `customer:${API_KEY}` },
  ]),
  'long endpoints': counted('route', { by: ['user', 'endpoint'] }, ENDPOINTS),
  'lockouts that escalate': counted('strict', {
    limit: 4,
    window: '10s',
    blockFor: ['10s', '20s', '30s', '2m'],
  }),
  'lockouts after failures': counted('login', { limit: 12, count: 'failures', blockFor: ['50s', '70s'] }),
}

/** Calls as `[ms after the start, method, subject, cost]`, the same every time. */
export function callsOf({ subjects, onlyRead }, afterUpgrade) {
  const times = afterUpgrade
    ? [0, 1, 4000, 15_000, 29_999, 30_000, 31_000, 45_000, 61_000, 62_000, 100_000].map(
        (ms) => UPGRADE_MS + ms,
      )
    : Array.from({ length: 24 }, (_, i) => i * 3700 + ((i * i * 37) % 900))
  return times.flatMap((ms, i) =>
    subjects.map((subject, client) => [
      ms,
      afterUpgrade && (onlyRead || i === 0) ? 'peek' : 'consume',
      subject,
      1 + ((i + client) % 3),
    ]),
  )
}

export async function answersTo(calls, limiter, clock) {
  const answers = []
  for (const [ms, method, subject, cost] of calls) {
    clock.at(ms)
    const {
      degraded,
      reason = 'allowed',
      remaining,
      retryAfterMs = 0,
    } = await limiter[method](subject, { cost })
    answers.push(degraded ? 'degraded' : `${reason} ${remaining} ${retryAfterMs}`)
  }
  return answers
}

/** On the prefix 'app'. Ann and API_KEY have used 40 of the quota, and Mallory and BANNED_KEY are blocked. */
export const policy = {
  rules: {
    quota: { by: 'key', limit: 100, window: 'month', algorithm: 'fixed-window' },
  },
}
/** A rule of another service on that prefix, under which API_KEY has used 7. */
export const otherService = { name: 'exports', by: 'key', limit: 10, window: '1d', algorithm: 'sliding-log' }

/** On the prefix 'typos', with endpoints that only the old release accepted. */
export const policyWithTypos = {
  rules: {
    all: {
      by: 'key',
      limit: 5,
      window: '1h',
      overrides: [{ when: { endpoint: ['get /a', 'GET /b'] }, limit: 9 }],
    },
    some: { by: 'key', limit: 1, window: '1h', when: { endpoint: '/search?q=1' } },
  },
  routes: { 'GET /users/{id}': { cost: 2 }, 'GET /c': { cost: 3 } },
}

/** On the prefix 'pair'. LONG_KEY is blocked at Acme, and has used 3 at Initech. */
export const pairRule = { name: 'pair', by: ['user', 'tenant'], limit: 10, window: '1d' }

/** Equal unnamed limiters in many places. The nth path has been asked for n times. */
export const PATHS = {
  express: ['/plain', '/signup', '/otp', '/invite', '/sub/deep', '/routed/in', '/twice', '/wrapped'],
  fastify: ['/v1/a', '/v2/a', '/v2/own', '/nest/a', '/again/a'],
}

export function expressApp(express, rateLimit, where) {
  const limit = () => rateLimit({ ...where, limit: 10, window: '1h' })
  const ok = (_req, res) => res.end()
  const wrapped = limit()
  return express()
    .use('/plain', limit(), ok)
    .get('/signup', limit(), ok)
    .use('/otp', express.Router().get('/', limit(), ok))
    .use('/invite', express.Router().get('/', limit(), ok))
    .use('/sub', express().use(limit()).get('/deep', ok))
    .use('/routed', express.Router().use(express().get('/in', limit(), ok)))
    .get('/twice', limit(), limit(), ok)
    .get('/wrapped', (req, res, next) => wrapped(req, res, next), ok)
}

export function fastifyApp(Fastify, rateLimit, where) {
  const version = async (app) => {
    await app.register(rateLimit, { ...where, limit: 10, window: '1h' })
    app.get('/a', () => 'ok')
    app.get('/own', { config: { rateLimit: { limit: 10, window: '2h' } } }, () => 'ok')
  }
  const nest = async (app) => {
    await app.register(rateLimit, { ...where, limit: 10, window: '1h' })
    app.register(version)
  }
  return Fastify()
    .register(version, { prefix: '/v1' })
    .register(version, { prefix: '/v2' })
    .register(nest, { prefix: '/nest' })
    .register(version, { prefix: '/again' })
}

/** Makes the decisions that go through an ioredis client run at the time that `at` sets. */
export function clockOn(client) {
  const clock = {
    ms: 0,
    at(ms) {
      clock.ms = ms
    },
  }
  const told = `local real = redis.call
    local redis = { call = function(command, ...)
      if command == 'TIME' then return { math.floor(ARGV[#ARGV] / 1000), ARGV[#ARGV] % 1000 * 1000 } end
      return real(command, ...)
    end }
  `
  const scripts = new Map()
  interceptScripts(client, (call, send) => {
    if (!/[:}](sent|reply):/.test(call.keys[1])) return send(call)
    const script = call.name === 'eval' ? call.script : scripts.get(call.script)
    if (!script) return Promise.reject(new Error('NOSCRIPT'))
    scripts.set(hash('sha1', script), script)
    return send({ ...call, name: 'eval', script: told + script, args: [...call.args, START + clock.ms] })
  })
  return clock
}
