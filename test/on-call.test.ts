// Finding, explaining and clearing clients from code. test/command/ has the same from the command.

import * as fc from 'fast-check'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { MAX_RECORD_BYTES, recordOf, rejectedIn } from '../src/core/history.js'
import { LIMITED } from '../src/core/outcome.js'
import { createLimiter } from '../src/index.js'
import { Rejections } from '../src/limiter/monitoring/rejections.js'
import { MemoryHistory } from '../src/stores/memory/history.js'
import { RedisCatalog } from '../src/stores/redis/catalog.js'
import { Connection } from '../src/stores/redis/connection.js'
import { RedisHistory } from '../src/stores/redis/history.js'
import { documentedAcl } from './support/acl.js'
import { clientNamed } from './support/clients.js'
import { startCluster, startRedis } from './support/redis.js'
import { passes } from './support/stores.js'
import { until } from './support/until.js'

const user = { username: 'headgate', password: 'secret' }
const API_KEY = 'demo_0123456789abcdefghij'
const HOUR = 3_600_000

let server
let cluster
beforeAll(async () => {
  ;[server, cluster] = await Promise.all([startRedis(), startCluster()])
  for (const node of [server, ...cluster.nodes]) for (const line of documentedAcl) await node.call(...line)
})
afterAll(() => Promise.all([server.stop(), cluster.stop()]))

let prefixes = 0
function limiterOf(options, client?) {
  const logger = { warn: vi.fn(), info() {} }
  const limiter = createLimiter({
    redis: client?.redis,
    prefix: `hg:[${prefixes++}]*`,
    timeout: '10s',
    logger,
    ...options,
  })
  onTestFinished(async () => {
    await limiter.close()
    client?.close()
  })
  return Object.assign(limiter, { logger })
}

const login = { by: ['account', 'ip'], limit: 1, window: '1h', blockFor: '15m' }
const rules = { login, perAccount: { by: 'account', limit: 100, window: '1h', algorithm: 'sliding-log' } }

describe.each([
  ['in process', () => undefined],
  ['on Redis, under the ACL', () => clientNamed('a URL').open(server, user)],
  ['with a keyPrefix', () => clientNamed('ioredis 6').open(server, { keyPrefix: 'app[1]:' })],
  ['on Cluster, under the ACL', () => clientNamed('ioredis 6 Cluster').open(cluster, { redisOptions: user })],
  ['on a node-redis Cluster', () => clientNamed('node-redis Cluster').open(cluster)],
])('%s', (_name, open) => {
  test('blocked lists lockouts, and resetAll clears one account at every address', async () => {
    const limiter = limiterOf({ rules }, open())
    const addresses = Array.from({ length: 40 }, (_, i) => `10.0.0.${i}`)
    for (const account of [API_KEY, 'bob']) {
      await Promise.all(addresses.map((ip) => passes(limiter, 2, { account, ip })))
    }
    await limiter.consume({ account: 'bobby', ip: '2001:db8::1' })
    await limiter.block({ account: 'eve' }, '1d', { rule: 'perAccount' })

    const all = await limiter.blocked()
    expect(all).toHaveLength(81)
    expect(all[0]).toEqual({ rule: 'perAccount', key: 'eve', blockedMs: expect.closeTo(24 * HOUR, -5) })
    expect(all).toContainEqual({
      rule: 'login',
      key: 'demo…ghij#B7WNenV85igAo8dZ|10.0.0.7',
      blockedMs: expect.closeTo(HOUR / 4, -5),
    })

    expect(await limiter.resetAll({ rule: 'login', where: { account: API_KEY } })).toEqual({ count: 40 })
    expect(await limiter.resetAll({ rule: 'login', where: { account: API_KEY } })).toEqual({ count: 0 })
    expect(await limiter.consume({ account: API_KEY, ip: '10.0.0.7' })).toMatchObject({
      allowed: true,
      degraded: false,
    })
    expect((await limiter.blocked({ rule: 'login' })).map(({ key }) => key).sort()).toEqual(
      addresses.map((ip) => `bob|${ip}`).sort(),
    )
    expect(await limiter.resetAll({ where: { ip: '2001:db8::ffff' } })).toEqual({ count: 1 })
    // 41 under login, and the four accounts.
    expect(await limiter.resetAll()).toEqual({ count: 45 })
    expect(await limiter.blocked()).toEqual([])
  })

  test('a refund from before resetAll does not come off later charges', async () => {
    const limiter = limiterOf({ limit: 10, window: '1h' }, open())
    const early = await limiter.consume('a', { cost: 6 })
    await limiter.resetAll()
    await limiter.consume('a', { cost: 10 })
    await limiter.settle(early, 0)
    expect(await limiter.peek('a')).toMatchObject({ remaining: 0, degraded: false })
  })

  test('history reaches back as far as it is told to', async () => {
    vi.useFakeTimers({ toFake: ['Date'] })
    onTestFinished(() => void vi.useRealTimers())
    const start = Math.floor(Date.now() / 60_000) * 60_000
    const trial = { by: 'account', limit: 2, window: '1h', dryRun: true }
    const limiter = limiterOf({ rules: { login, trial }, history: '24h' }, open())
    for (const host of [1, 1, 1, 2, 2]) await limiter.consume({ account: API_KEY, ip: `10.0.0.${host}` })
    vi.setSystemTime(start + HOUR)
    await passes(limiter, 2, { account: 'bob', ip: '10.0.0.1' })

    expect(await limiter.top()).toEqual([{ rule: 'login', key: 'bob|10.0.0.1', rejections: 1 }])
    expect(await limiter.top({ since: '1h', rule: 'login' })).toHaveLength(3)
    expect(await limiter.rejections({ account: API_KEY })).toEqual([
      { rule: 'login', at: start, rejections: 3 },
      { rule: 'trial', at: start, rejections: 1, dryRun: true },
    ])
    expect(await limiter.rejections({ ip: '10.0.0.1' }, { rule: 'login' })).toEqual([
      { rule: 'login', at: start, rejections: 2 },
      { rule: 'login', at: start + HOUR, rejections: 1 },
    ])
    expect(await limiter.rejections(API_KEY)).toEqual(await limiter.rejections({ account: API_KEY }))
    vi.setSystemTime(start + 24 * HOUR + 60_000)
    expect(await limiter.rejections({ account: API_KEY })).toEqual([])
  })
})

test('rejections passes over a rule whose key function cannot read the subject', async () => {
  const once = { limit: 1, window: '1h' }
  const perMail = { ...once, by: ({ mail }) => mail.toLowerCase() }
  const limiter = limiterOf({ rules: { perUser: { ...once, by: 'user' }, perMail } })
  for (const mail of ['a@example.com', 'b@example.com']) await limiter.consume({ user: 'a', mail })
  expect(await limiter.rejections({ user: 'a' })).toMatchObject([{ rule: 'perUser', rejections: 1 }])
  await expect(limiter.rejections({ user: 'a' }, { rule: 'perMail' })).rejects.toThrow('toLowerCase')
})

test.for([
  [{ where: {} }, 'name a value'],
  [{ where: undefined }, 'name a value'],
  [{ where: { account: undefined } }, 'where.account is missing'],
  [{ where: { acount: 'bob' } }, 'no rule counts by acount'],
  [{ rule: 'logn' }, 'name one of login, perAccount'],
  [{ account: 'bob' }, 'no such option'],
])('resetAll(%o) is refused, and resets nothing', async ([options, message]) => {
  const limiter = limiterOf({ rules })
  await passes(limiter, 2, { account: 'bob', ip: '::1' })
  await expect(limiter.resetAll(options)).rejects.toThrow(message as string)
  expect(await limiter.blocked()).toHaveLength(1)
})

test('listing covers rules that count in process, leaves other limiters alone, and rejects in an outage', async () => {
  const own = await startRedis()
  onTestFinished(() => own.stop())
  const shared = { redis: own.url, prefix: 'hg', timeout: '1s' }
  const limiter = limiterOf({ ...shared, rules: { login, here: { ...login, scope: 'local' } } })
  const other = limiterOf({ ...shared, rules: { other: login } })
  for (const rule of ['login', 'here']) await limiter.block('a', '1h', { rule })
  await other.block('a', '1h')
  expect((await limiter.blocked()).map(({ rule }) => rule).sort()).toEqual(['here', 'login'])
  expect(await limiter.resetAll()).toEqual({ count: 2 })
  expect(await other.blocked()).toHaveLength(1)
  await own.kill()
  await expect(limiter.blocked()).rejects.toThrow('cannot read the clients from Redis')
  await expect(limiter.resetAll()).rejects.toThrow('cannot read the clients from Redis')
})

describe('resetAll drops what this process holds for the client', () => {
  const byAccount = { by: 'account', window: '1h' }

  test('a lease, though Redis has only the digest of its key', async () => {
    const api = { ...byAccount, limit: 800, scope: 'leased' }
    const limiter = limiterOf({ redis: server.url, rules: { api } })
    await passes(limiter, 10, { account: API_KEY })
    expect(await limiter.resetAll({ where: { account: API_KEY } })).toEqual({ count: 1 })
    expect(await limiter.consume({ account: API_KEY })).toMatchObject({ remaining: 799, degraded: false })
  })

  test('a remembered denial, though Redis no longer has the count', async () => {
    const options = { redis: server.url, prefix: 'denied', rules: { api: { ...byAccount, limit: 1 } } }
    const limiter = limiterOf(options)
    await passes(limiter, 2, { account: 'bob' })
    await limiterOf(options).reset({ account: 'bob' })
    await limiter.resetAll({ where: { account: 'bob' } })
    expect(await limiter.consume({ account: 'bob' })).toMatchObject({ allowed: true, degraded: false })
  })

  test('a block that has yet to reach Redis', async () => {
    const own = await startRedis()
    onTestFinished(() => own.stop())
    // What waits is sent by an interval, which stands still here.
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
    onTestFinished(() => void vi.useRealTimers())
    const limiter = limiterOf({ redis: own.url, rules: { api: { ...byAccount, limit: 5 } } })
    await own.call('CONFIG', 'SET', 'maxmemory', 1)
    for (const account of [API_KEY, 'eve'])
      expect(await limiter.block({ account }, '1h')).toEqual({ degraded: true })
    await own.call('CONFIG', 'SET', 'maxmemory', 0)
    await until(async () => !(await limiter.consume({ account: 'other' })).degraded)

    expect(await limiter.resetAll({ where: { account: API_KEY } })).toEqual({ count: 1 })
    expect(await limiter.consume({ account: API_KEY })).toMatchObject({ allowed: true, degraded: false })
    expect(await limiter.consume({ account: 'eve' })).toMatchObject({ reason: 'blocked', degraded: false })
  })
})

describe('a record of rejections', () => {
  function historyOnRedis() {
    const connection = new Connection(server.url)
    onTestFinished(() => connection.client.close())
    return new RedisHistory(connection, 'records', new RedisCatalog(connection, 'records'))
  }

  test('is merged alike in process and in Redis', async () => {
    const histories = [new MemoryHistory(), historyOnRedis()]
    const key = fc.oneof(
      fc.constantFrom('a', '1 b', '+', '?é'),
      fc.nat(500).map((n) => `${n}`.padEnd(30, 'x')),
    )
    const client = fc.record({ key, dryRun: fc.boolean(), rejections: fc.integer({ min: 1, max: 12 }) })
    const flushes = fc.array(fc.array(client, { maxLength: 200, size: 'max' }), {
      minLength: 2,
      maxLength: 2,
    })
    let minute = 0
    const property = fc.property(flushes, async (lists) => {
      minute++
      const kept = histories.map(async (history) => {
        for (const list of lists) await history.add('api', minute, recordOf(list, false), 6, false)
        return (await history.read('api', [minute]))[0].split('\n').sort()
      })
      expect(await kept[1]).toEqual(await kept[0])
    })
    await fc.assert(property, { seed: 1, numRuns: 30 })
  })

  const rejected = (key, rejections = 1) => ({ key, dryRun: false, rejections })
  const [long, other] = ['x', 'y'].map((letter) => letter.repeat(4000))
  test.for([
    ['ends at the first line that does not fit', [[rejected(long, 2)], [rejected(other), rejected('a')]]],
    [
      'breaks a tie by the earlier counts',
      [[rejected('a')], [rejected(long, 2)], [rejected('a'), rejected(other, 3)]],
    ],
  ] as const)('%s, in Redis as in process', async ([rule, lists]) => {
    const kept = [new MemoryHistory(), historyOnRedis()].map(async (history) => {
      for (const list of lists) await history.add(rule, 1, recordOf(list, false), 6, false)
      return history.read(rule, [1])
    })
    expect(await kept[1]).toEqual(await kept[0])
  })

  test('masks a long key once in a flood, and as each rule shows it', async () => {
    const add = vi.fn(async () => true)
    const rejections = new Rejections(() => 0, { add }, 6)
    const includes = vi.fn(() => false)
    const masking = { rule: 'masking', by: ['account'], reveal: { includes } }
    const revealing = { ...masking, rule: 'revealing', reveal: ['account'] }
    for (const counter of [masking, masking, masking, revealing])
      rejections.note({ verdict: LIMITED, check: { counter, key: API_KEY } })
    await rejections.flush(false)
    expect(includes).toHaveBeenCalledTimes(1)
    expect(add.mock.calls.map(([, , record]) => record)).toEqual([
      expect.stringMatching(/^3 .*#/),
      `1 ${API_KEY}\n`,
    ])
  })

  test('waits its turn when Redis has merged much, and is not lost', async () => {
    const limiter = limiterOf({ redis: server.url, prefix: 'turns', limit: 0 })
    await limiter.peek('a')
    await server.call('SET', 'turns:{top}merging', 1e6, 'PX', HOUR)
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
    onTestFinished(() => void vi.useRealTimers())
    for (let i = 0; i < 2; i++) {
      await limiter.consume('a')
      await vi.advanceTimersByTimeAsync(3000)
      await limiter.peek('a')
    }
    expect(await server.call('KEYS', 'turns:*@*')).toEqual([])
    expect(await limiter.top()).toEqual([{ rule: 'default', key: 'a', rejections: 2 }])
  })

  test('keeps the most rejected of a flood, in under 10 MB a day', async () => {
    const history = historyOnRedis()
    for (let from = 0; from < 5000; from += 500) {
      const flood = Array.from({ length: 500 }, (_, i) => rejected(`é${from + i}`))
      await history.add('flood', 1, recordOf([...flood, rejected('heavy', 2)], false), 6, false)
    }
    const [record] = await history.read('flood', [1])
    expect(rejectedIn(record)).toContainEqual({ key: 'heavy', dryRun: false, rejections: 20 })
    expect(record).toMatch(/\n\+\n$/)
    expect(Buffer.byteLength(record)).toBeGreaterThan(MAX_RECORD_BYTES - 20)
    const keys = await server.call('KEYS', 'records:*@1')
    const sizes = await Promise.all(keys.map((key) => server.call('MEMORY', 'USAGE', key)))
    expect(Math.max(...sizes) * 1441).toBeLessThan(10_000_000)
  })
})

describe('the catalog', () => {
  const stored = async (prefix) => String(await server.call('HVALS', `${prefix}:{top}catalog`))
  const livesFor = (prefix) => server.call('PTTL', `${prefix}:{top}catalog`)

  test('has a rule from its first request, for as long as its lockouts, and no value of a condition', async () => {
    const conditions = { when: { key: API_KEY }, overrides: [{ when: { key: 'short-secret' }, limit: 9 }] }
    const limiter = limiterOf({
      redis: server.url,
      prefix: 'first',
      by: 'key',
      blockFor: '2d',
      ...conditions,
    })
    await limiter.consume({ key: API_KEY })
    expect(await until(() => stored('first'))).not.toMatch(/demo_|short-secret/)
    expect(await livesFor('first')).toBeGreaterThan(48 * HOUR)
    await limiter.block({ key: 'a' }, '30d')
    await limiter.close()
    expect(await livesFor('first')).toBeGreaterThan(30 * 24 * HOUR)
  })

  test('takes kilobytes for a large policy, and less from a second server', async () => {
    const overrides = [{ when: { user: Array.from({ length: 10_000 }, (_, i) => `user-${i}`) }, limit: 9 }]
    const routes = Object.fromEntries(
      Array.from({ length: 200 }, (_, i) => [`/r${i}`, { rules: { api: { limit: 0 } } }]),
    )
    const received = async () =>
      Number(/total_net_input_bytes:(\d+)/.exec(await server.call('INFO', 'stats'))[1])
    for (const most of [250_000, 50_000]) {
      const before = await received()
      const limiter = limiterOf({
        redis: server.url,
        prefix: 'large',
        rules: { api: { by: 'user', limit: 1, window: '1h', overrides } },
        routes,
      })
      await limiter.consume({ user: 'a', endpoint: 'GET /r7' })
      await limiter.close()
      expect((await received()) - before).toBeLessThan(most)
    }
    expect(await server.call('HLEN', 'large:{top}catalog')).toBe(201)
  })

  test('forgets a rule that has expired', async () => {
    const connection = new Connection(server.url)
    onTestFinished(() => connection.client.close())
    const catalog = new RedisCatalog(connection, 'expiry')
    const entry = (id, lifeMs) => ({ id, description: '{}', lifeMs })
    await catalog.add([entry('long', HOUR), entry('short', 0)], false)
    await catalog.add([entry('long', 0)], false)
    expect(await catalog.read()).toMatchObject([{ id: 'long' }])
    expect(await server.call('HKEYS', 'expiry:{top}catalog')).toEqual(['long'])
  })
})

test('the log says where counts start afresh, after a deploy and after a new policy', async () => {
  const deploy = async (window) => {
    const limiter = limiterOf({
      redis: server.url,
      prefix: 'deploys',
      rules: { ...rules, login: { ...login, window } },
    })
    await limiter.consume({ account: 'a', ip: '::1' })
    await limiter.close()
    return limiter.logger.warn.mock.calls.flat()
  }
  const afresh = [expect.stringContaining('counts start afresh under login: ')]
  expect([await deploy('1h'), await deploy('1h'), await deploy('2h')]).toEqual([[], [], afresh])

  const limiter = limiterOf({ rules })
  limiter.setPolicy({ rules: { ...rules, login: { ...login, limit: 7 }, added: login } })
  limiter.setPolicy({ rules: { ...rules, login: { ...login, algorithm: 'gcra' }, added: login } })
  expect(limiter.logger.warn.mock.calls.flat()).toEqual(afresh)
})
