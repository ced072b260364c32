// What looking for format 1 costs, what the sweep leaves alone, and how both take an outage.

import { Redis } from 'ioredis'
import { afterAll, beforeAll, beforeEach, describe, expect, vi } from 'vitest'
import { fromRedis } from '../../src/policy.js'
import { hiddenClientOf, parseOldName } from '../../src/stores/redis/format-1/names.js'
import { Steps } from '../../src/stores/redis/format-1/steps.js'
import { Survey } from '../../src/stores/redis/format-1/survey.js'
import { clientNamed } from '../support/clients.js'
import { startRedis } from '../support/redis.js'
import { burst, charged, test } from '../support/rig.js'
import { interceptScripts } from '../support/scripts.js'
import { until } from '../support/until.js'
import { everythingIn, keysIn, oldServer, recorded, restore } from './restore.js'
import { API_KEY, clockOn, counters, otherService, policy, START } from './scenarios.js'

let server, redis
beforeAll(async () => {
  server = await startRedis()
  redis = new Redis(server.url)
})
beforeEach(() => redis.flushall())
afterAll(() => {
  redis.disconnect()
  return server.stop()
})

const { stored } = recorded.single.app
const customer = { key: API_KEY }
const hasNoSecret = async () => !(await keysIn(redis)).join().includes('demo_live')

function appServer(rig, options = {}) {
  const limiter = rig.limiter({ redis: server.url, prefix: 'app', timeout: '10s', ...policy, ...options })
  limiter.roundTrips = 0
  return limiter.on('roundtrip', () => limiter.roundTrips++)
}

function toldTheTime(rig, ms, options) {
  const client = rig.open(clientNamed('ioredis 6'), server).redis
  const clock = clockOn(client)
  clock.at(ms)
  return [rig.limiter({ redis: client, prefix: 'hg', timeout: '10s', ...options }), clock]
}

async function roundTripsOf(limiter, subject = customer) {
  const before = limiter.roundTrips
  expect(await limiter.consume(subject)).toMatchObject({ degraded: false })
  return limiter.roundTrips - before
}

const scans = async () => Number(/cmdstat_scan:calls=(\d+)/.exec(await redis.info('commandstats'))?.[1] ?? 0)
const fillWithOtherKeys = () => redis.eval("for i = 1, 5000 do redis.call('SET', 'cache:' .. i, '') end", 0)

describe('a Redis without old data', () => {
  test('is scanned in one step, and gets no other call or key for it', async ({ rig }) => {
    const before = await scans()
    const limiter = appServer(rig)
    expect([await roundTripsOf(limiter), await roundTripsOf(limiter)]).toEqual([1, 1])
    expect(await scans()).toBe(before + 1)
    expect((await keysIn(redis)).filter((key) => key.includes('format'))).toEqual([])
  })

  test('gets one script call for the look, beside the probe and the checks', async ({ rig }) => {
    const client = rig.open(clientNamed('ioredis 6'), server).redis
    const sent = vi.spyOn(client, 'sendCommand')
    const limiter = appServer(rig, { redis: client })
    await limiter.consume(customer)
    await limiter.consume(customer)
    const scripts = sent.mock.calls.map(([command]) => command).filter(({ name }) => name.startsWith('eval'))
    expect(scripts.filter(({ args }) => /SCAN|format-1/.test(args.join()))).toHaveLength(1)
  })

  test('is scanned whole by only the first server, however large it is', async ({ rig }) => {
    await fillWithOtherKeys()
    const first = appServer(rig)
    await first.peek(customer)
    await until(() => redis.exists('app:format-1'))
    expect(await roundTripsOf(first)).toBe(1)

    const before = await scans()
    expect(await roundTripsOf(appServer(rig))).toBe(1)
    expect(await scans()).toBe(before + 1)
  })
})

test('the migration is loaded only for a Redis that has old data', async ({ rig }) => {
  const loadsIt = () =>
    rig.process('loads-migration.cjs', { redis: server.url, prefix: 'app', ...policy }).message()
  expect(await loadsIt()).toBe(false)
  await restore(redis, stored)
  expect(await loadsIt()).toBe(true)
})

test('a few old keys among many others open at once, and cost nothing once they are moved', async ({
  rig,
}) => {
  await fillWithOtherKeys()
  await restore(redis, stored)
  const limiter = appServer(rig)
  expect(await charged(limiter, customer)).toBe(40)
  await until(() => redis.exists('app:format-1'))
  expect(await hasNoSecret()).toBe(true)
  expect(await charged(limiter, customer)).toBe(40)
  expect(await roundTripsOf(limiter)).toBe(1)
})

test('after a rollback, old data opens although Redis was once found to have none', async ({ rig }) => {
  await redis.set('app:format-1', '')
  await restore(redis, stored)
  expect(await charged(appServer(rig), customer)).toBe(40)
})

test('ten seconds after the last old server, only the secrets go', async ({ rig }) => {
  await restore(redis, stored)
  await oldServer(redis, 'app', 10_000)
  await appServer(rig).peek(customer)
  await until(hasNoSecret)
  const plain = Object.keys(stored).filter((key) => /:(ann|mallory)$/.test(key))
  expect(await redis.exists(plain)).toBe(2)
})

test("the app's own keys, and those of a longer prefix, stay as they are", async ({ rig }) => {
  const token = 'session_0123456789abcdefghijklmn'
  const oldValue = Buffer.from(Object.entries(stored).find(([key]) => key.endsWith(':ann'))[1], 'hex')
  await redis.set(`app:sessions:${token}`, '{"user":"ann","role":"admin"}')
  await redis.hset(`app:profiles:${token}`, 'name', 'Ann')
  await redis.set(`app:payments:AAAAAAAA:${token}`, oldValue)
  const before = JSON.parse(await everythingIn(redis))
  await restore(redis, stored)
  await appServer(rig).peek(customer)
  await until(() => redis.exists('app:format-1'))
  expect(JSON.parse(await everythingIn(redis))).toEqual(expect.arrayContaining(before))
})

test("a client's keyPrefix hides nothing", async ({ rig }) => {
  const client = rig.open(clientNamed('ioredis 6'), server, { keyPrefix: 'shop:' }).redis
  await restore(client, stored)
  expect(await charged(appServer(rig, { redis: client }), customer)).toBe(40)
  await until(hasNoSecret)
})

test('a published policy opens although some of its endpoints are errors now', async ({ rig }) => {
  await restore(redis, recorded.typos)
  const limiter = rig.limiter({ redis: server.url, prefix: 'typos', timeout: '10s', policy: fromRedis() })
  const decisions = ['GET /a', 'GET /b', 'GET /c'].map((endpoint) =>
    limiter.consume({ key: endpoint, endpoint }),
  )
  expect((await Promise.all(decisions)).map(({ remaining }) => remaining)).toEqual([4, 8, 2])
  expect(rig.warnings).toEqual([expect.stringMatching(/matches nothing: .*'get \/a'/)])
})

describe('a key that another server renames', () => {
  const hidden = (name) => name.replace(API_KEY, hiddenClientOf(API_KEY))
  const renameAll = async () => {
    for (const name of await redis.keys(`*${API_KEY}`)) await redis.rename(name, hidden(name))
  }

  /** Runs `act` once, just before the first script that has `step` among its arguments. */
  function before(rig, step, act) {
    const client = rig.open(clientNamed('ioredis 6'), server).redis
    let acting: Promise<unknown> | undefined
    interceptScripts(client, async (call, send) => {
      if (call.args.includes(step)) acting ??= act()
      await acting
      return send(call)
    })
    return { client, hasActed: () => acting !== undefined }
  }

  test('between the reading of its value and of its set keeps its count', async ({ rig }) => {
    await restore(redis, stored)
    await oldServer(redis, 'app')
    const { client, hasActed } = before(rig, 'readWithSet', renameAll)
    const limiter = rig.limiter({ redis: client, prefix: 'app', timeout: '10s', ...otherService })
    expect(await charged(limiter, customer)).toBe(7)
    expect(hasActed()).toBe(true)
  })

  test('between the scan and the reading of its value is still known to be left', async () => {
    const ours = Object.entries(stored).filter(([name]) => name.endsWith(`:${API_KEY}`))
    await restore(redis, Object.fromEntries(ours))
    const steps = new Steps(undefined, 'app:')
    steps.run = async (_, [name]) => [(await redis.getBuffer(name)) ?? Buffer.alloc(0)]
    const keys = ours.map(([name]) => parseOldName(0, name.slice('app:'.length)))
    await renameAll()
    const survey = new Survey([steps])
    await survey.add({ keys, receipts: [], tallies: [], shard: 0, cursor: '0' })
    expect([...survey.left].sort()).toEqual(keys.map(({ id }) => id).sort())
    expect(keys).toHaveLength(2)
  })
})

test('a damaged old value counts as absent', async ({ rig }) => {
  const { options } = counters['rolling-window']
  const [key, value] = Object.entries(recorded.single.counters['rolling-window'].stored).find(([name]) =>
    name.endsWith(':ann'),
  )
  for (const damaged of ['', 'ff'.repeat(40), value.slice(0, -2), `02${value.slice(2, 26)}`]) {
    await restore(redis, { [key]: damaged })
    const [limiter] = toldTheTime(rig, 90_000, options)
    expect(await charged(limiter, { user: 'ann' })).toBe(0)
    await limiter.close()
  }
})

test('a very long log keeps its count, and frees no unit early', async ({ rig }) => {
  const key = Object.keys(recorded.single.counters['sliding-log'].stored).find((name) =>
    name.endsWith(':ann'),
  )
  const hex = (number, bytes) => number.toString(16).padStart(2 * bytes, '0')
  const size = 5000
  await restore(redis, {
    [key]: `01${hex(START + size + 60_000, 6)}${hex(size, 5)}${hex(size, 6)}${hex(0, 4)}${hex(START + 1, 6)}`,
    [key.replace(':ann', '+ann')]: Array.from({ length: size }, (_, i) => [
      hex(START + i + 1, 6) + hex(i + 1, 6),
      START + i + 1,
    ]),
  })
  const [limiter, clock] = toldTheTime(rig, size, { ...counters['sliding-log'].options, limit: 10_000 })
  expect(await charged(limiter, { user: 'ann' })).toBe(5000)
  // One entry in three is kept, so of the 3,000 that have expired, one waits for the next.
  clock.at(63_000)
  expect(await charged(limiter, { user: 'ann' })).toBe(2001)
})

test('a Redis that freezes during the move holds a request for one timeout, and loses nothing', async ({
  rig,
}) => {
  await restore(redis, stored)
  await oldServer(redis, 'app')
  const limiter = appServer(rig, { timeout: '300ms' })
  await until(async () => !(await limiter.peek({ key: 'ann' })).degraded)

  server.freeze()
  const startedAt = performance.now()
  const outcome = await burst(limiter, customer, 50).finally(() => server.thaw())
  expect(performance.now() - startedAt).toBeLessThan(600)
  expect(outcome).toEqual({ allowed: 50, degraded: 50 })

  await until(async () => !(await limiter.peek(customer)).degraded)
  expect(await charged(limiter, customer)).toBe(40)
})

/** A user with the rights that the manual of release 0.1.0 gave. */
async function userWith(...more) {
  const rights = ['~app:*', '+@read', '+@write', '+@scripting', '-@dangerous', '+time', '+info', ...more]
  await redis.call('ACL', 'SETUSER', 'headgate', 'reset', 'on', '>secret', ...rights)
  return { redis: server.url.replace('//', '//headgate:secret@') }
}

test('the rights that the old release asked for are enough', async ({ rig }) => {
  await restore(redis, stored)
  const user = await userWith()
  expect(await charged(appServer(rig, user), customer)).toBe(40)
  await until(hasNoSecret)
  expect(await charged(appServer(rig, { ...user, rules: undefined, ...otherService }), customer)).toBe(7)
  expect(rig.warnings).toEqual([])
})

test('a user who may not SCAN still finds old counts, and looks once for a client who has none', async ({
  rig,
}) => {
  await restore(redis, stored)
  const limiter = appServer(rig, await userWith('-scan'))
  expect(await charged(limiter, customer)).toBe(40)
  await until(() => rig.warnings.some((warning) => warning.includes('cannot SCAN')))
  const newcomer = { key: 'newcomer' }
  expect([await roundTripsOf(limiter, newcomer), await roundTripsOf(limiter, newcomer)]).toEqual([2, 1])
})

test('and can be told that there are none', async ({ rig }) => {
  await redis.set('app:format-1', '')
  expect(await roundTripsOf(appServer(rig, await userWith('-scan')))).toBe(1)
  expect(rig.warnings).toEqual([])
})
