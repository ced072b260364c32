import { fork } from 'node:child_process'
import cluster from 'node:cluster'
import { once } from 'node:events'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { createLimiter } from '../src/index.js'

afterEach(() => vi.unstubAllEnvs())

describe('a mistake throws at set-up, naming the option, the value and the mend', () => {
  const rule = { limit: 1, window: '1m' }
  test.each([
    [{ limit: '2' }, "limit is '2': use a whole number from 0 to 10^12"],
    [{ limit: Number.NaN }, 'limit is NaN: use a whole number'],
    [{ limit: 1.5 }, 'limit is 1.5: use a whole number'],
    [{ limit: -1 }, 'limit is -1: use a whole number'],
    [{ limit: 1e12 + 1 }, 'limit is 1000000000001: use a whole number'],
    [{ limit: null }, 'limit is null: use a whole number'],
    [{ window: 'one minute' }, "window is 'one minute': use text with a unit"],
    [{ window: 60 }, 'window is 60: use text with a unit'],
    [{ window: '60' }, "window is '60': use text with a unit"],
    [{ window: '0s' }, 'from 1ms to 366d'],
    [{ window: '367d' }, 'from 1ms to 366d'],
    [{ window: '1M' }, "window is '1M': use text with a unit"],
    [
      { window: 'month', algorithm: 'sliding-log' },
      "window is 'month': calendar periods need algorithm 'fixed-window'",
    ],
    [{ algorithm: 'sliding-window' }, "algorithm is 'sliding-window': use one of 'rolling-window'"],
    [{ burst: 5 }, "burst is 5: only 'token-bucket', 'gcra' and 'leaky-bucket' have one"],
    [{ algorithm: 'gcra', limit: 1, window: '1d', burst: 1e6 }, 'over 100 years to refill'],
    [{ maxDelay: '1s' }, "maxDelay is '1s': only algorithm 'leaky-bucket'"],
    [{ algorithm: 'concurrency', scope: 'leased' }, "scope is 'leased'"],
    [{ max: 5 }, "max is 5: there is no such option here; use 'limit'"],
    [{ points: 5 }, "use 'limit'"],
    [{ timeWindow: '1m' }, "use 'window'"],
    [{ windowMs: 1000 }, "use 'window'"],
    [{ keyGenerator: () => 'a' }, "keyGenerator is a function: there is no such option here; use 'by'"],
    [{ dryrun: true }, "use 'dryRun'"],
    [{ trustProxy: true }, 'set it on the framework'],
    [{ window: '1 month' }, "or 'day', 'week', 'month' or 'year'"],
    [{ colour: 'red' }, 'the options are limit, window'],
    [{ by: [] }, 'by is an empty list: list at least one'],
    [{ redis: 'localhost:6379' }, 'pass a redis:// or rediss:// URL'],
    [{ redis: 'reddis://user:secret@host' }, "redis is 'reddis://***'"],
    [{ redis: Promise.resolve() }, 'redis is an object'],
    [{ redis: 'redis://127.0.0.1:1', clock: Date.now }, 'clock is a function: Redis has its own'],
    [{ prefix: '{a}' }, 'leave out braces'],
    [{ timeout: 250 }, 'timeout is 250: use text with a unit'],
    [{ rules: [rule] }, 'rules is a list: use an object'],
    [{ rules: { a: { limit: 1 } } }, 'rules.a.window is missing: add it'],
    [{ rules: { a: { limit: undefined, window: '1m' } } }, 'rules.a.limit is missing'],
    [{ rules: { 'a b': { ...rule, max: 1 } } }, "rules['a b'].max is 1"],
    [{ rules: JSON.parse('{"__proto__":{}}') }, "'__proto__' cannot be a name"],
    [{ rules: { a: rule }, by: 'user' }, "by is 'user': at the top level it belongs to a rule of its own"],
    [{ rules: { default: rule }, limit: 1 }, '`rules` has a rule of that name too'],
    [{ rules: Object.fromEntries(Array.from({ length: 33 }, (_, i) => [`r${i}`, rule])) }, 'use at most 32'],
    [{ routes: { 'get /a': false } }, "routes['get /a'] is 'get /a': write it like 'GET /users/:id'"],
    [{ routes: { '/:a': false, '/:b': false } }, "it matches the same requests as '/:a'"],
    [{ routes: { '/a': { rules: { nope: false } } } }, 'there is no rule of that name to drop'],
    [{ routes: { '/a': { rules: { extra: { limit: 1 } } } } }, "routes['/a'].rules.extra.window is missing"],
    [{ deny: [{}] }, 'deny[0] is an object: name at least one attribute'],
    [{ deny: [{ ip: '10.1/8' }] }, "deny[0].ip is '10.1/8': use an address or a CIDR range"],
    [{ deny: [{ ip: ['10.0.0.0/33'] }] }, "deny[0].ip[0] is '10.0.0.0/33'"],
    [{ exempt: [{ user: undefined }] }, 'exempt[0].user is missing'],
    [{ exempt: [{ user: 2 ** 60 }] }, 'put a long or odd id in quotes'],
    [{ overrides: [{ when: { plan: 'pro' } }] }, 'overrides[0].limit is missing'],
    [{ policy: { rules: {} } }, 'use fromFile(path) or fromRedis()'],
  ])('%o', (options, message) => {
    expect(() => createLimiter(options)).toThrow(TypeError)
    expect(() => createLimiter(options)).toThrow(message)
  })
})

describe("bad input to a call is that call's error", () => {
  const limiter = createLimiter({ by: 'user', limit: 5, window: '1m' })
  test.each([
    ['a', { cost: -1 }, 'cost is -1'],
    ['a', { cost: 0.5 }, 'cost is 0.5'],
    ['a', { cost: '1' }, "cost is '1'"],
    ['a', { cost: Number.NaN }, 'cost is NaN'],
    ['a', 2, 'the options is 2: pass an object, with cost'],
    ['a', { points: 2 }, 'points is 2: there is no such option here; use cost'],
    [undefined, undefined, 'the subject is missing'],
    ['', undefined, "the subject is ''"],
    [{ user: { id: 1 } }, undefined, "the attribute 'user' is an object"],
    [{ user: [{ id: 1 }] }, undefined, "the attribute 'user' is a list"],
    [{ user: Promise.resolve(1) }, undefined, "the attribute 'user' is an object"],
  ])('%o, %o', async (subject, options, message) => {
    await expect(limiter.consume(subject, options)).rejects.toThrow(message)
    expect((await limiter.peek('a')).remaining).toBe(5)
  })

  test('a limit function that returns undefined never means unlimited', async () => {
    const dynamic = createLimiter({ by: 'user', limit: ({ quota }) => quota })
    expect((await dynamic.consume({ user: 1, quota: 7 })).remaining).toBe(6)
    await expect(dynamic.consume({ user: 1 })).rejects.toThrow("the limit of rule 'default' is missing")
  })

  test('a closed limiter says so', async () => {
    const closed = createLimiter()
    await closed.close()
    await expect(closed.consume('a')).rejects.toThrow('this limiter is closed')
  })
})

test('the default is 100 a minute, and an undefined option is left out', async () => {
  const limiter = createLimiter({ limit: undefined, redis: undefined, clock: () => 0.5 })
  expect(await limiter.consume('a')).toMatchObject({
    rule: 'default',
    limit: 100,
    remaining: 99,
    resetMs: 60_000,
  })
})

test.each([
  ['in production', 'NODE_ENV', 'production'],
  ['under pm2', 'pm_id', '0'],
])('%s, leaving out `redis` warns, and `redis: false` does not', (_, variable, value) => {
  vi.stubEnv(variable, value)
  const logger = { warn: vi.fn(), info: vi.fn() }
  createLimiter({ logger, redis: false })
  expect(logger.warn).not.toHaveBeenCalled()
  createLimiter({ logger })
  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('each process counts on its own')]])
})

test('in a worker of node:cluster, leaving out `redis` warns, but not in any other child process', async () => {
  const exec = 'test/support/processes/without-redis.js'
  cluster.setupPrimary({ exec, execArgv: [] })
  const children = [cluster.fork(), fork(exec, { execArgv: [] })]
  const warnings = await Promise.all(children.map(async (child) => (await once(child, 'message'))[0]))
  expect(warnings).toEqual([[expect.stringContaining('each process counts on its own')], []])
})

describe('a function that cannot be awaited, and is async', () => {
  const rejects = () => Promise.reject(new Error('no answer'))

  test.each(['by', 'limit'])("as %s, is that call's error", async (field) => {
    await expect(createLimiter({ [field]: rejects }).consume({ user: 'ada' })).rejects.toThrow(
      'may not be async',
    )
  })

  test('as instances, is warned of, also by a logger that rejects', async () => {
    const logger = { warn: vi.fn(), info() {} }
    const limiter = createLimiter({
      scope: 'split',
      instances: rejects,
      logger: { ...logger, warn: (line) => logger.warn(line) ?? rejects() },
    })
    expect((await limiter.consume('ada')).allowed).toBe(true)
    expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('may not be async')]])
  })

  test('as clock, is refused at set-up', () => {
    expect(() => createLimiter({ clock: async () => 0 })).toThrow(/clock.*async/)
  })
})
