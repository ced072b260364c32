import { RESP_TYPES } from 'redis'
import { afterAll, beforeAll, describe, expect, vi } from 'vitest'
import { allClients, clientNamed, clusterClients, otherClients, singleClients } from '../support/clients.js'
import { startCluster, startRedis, startSentinel } from '../support/redis.js'
import { burst, charged, tally, test } from '../support/rig.js'
import { until } from '../support/until.js'

const targets = {}
beforeAll(async () => {
  const [single, cluster, sentinel] = await Promise.all([startRedis(), startCluster(), startSentinel()])
  Object.assign(targets, { single, cluster, sentinel })
})
afterAll(() => Promise.all(Object.values(targets).map((target) => target.stop())))

const mastersOf = ({ topology }) =>
  ({ single: [targets.single], cluster: targets.cluster.nodes, sentinel: [targets.sentinel.master] })[
    topology
  ]
const onMasters = (kind, ...command) => Promise.all(mastersOf(kind).map((node) => node.call(...command)))

// A wide timeout, since other test files share the machine. test/faults holds it to the default.
const five = { limit: 5, window: '366d', timeout: '2s' }
const people = Array.from({ length: 24 }, (_, index) => `person-${index}`)

async function expectFiveEach(limiter) {
  const outcomes = await Promise.all(people.map((person) => burst(limiter, person, 8)))
  expect(outcomes).toEqual(people.map(() => ({ allowed: 5, degraded: 0 })))
}

describe.for([...allClients, ...otherClients])('$name', (kind) => {
  const connect = (rig) => rig.open(kind, targets[kind.topology])

  test('counts exactly with every algorithm, from before it is connected', async ({ rig }) => {
    const { redis } = connect(rig)
    const rates = ['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter', 'token-bucket', 'gcra']
    for (const algorithm of rates)
      await expectFiveEach(rig.limiter({ redis, ...five, name: algorithm, algorithm }))
    await expectFiveEach(rig.limiter({ redis, ...five, algorithm: 'concurrency', window: '1m' }))
    await expectFiveEach(rig.limiter({ redis, ...five, algorithm: 'leaky-bucket', window: '30s', burst: 4 }))
    expect(rig.warnings).toEqual([])
  })

  test('charges a denied request to none of its rules', async ({ rig }) => {
    const limiter = rig.limiter({
      redis: connect(rig).redis,
      timeout: '2s',
      rules: {
        user: { by: 'user', limit: 1, window: '1h' },
        tenant: { by: 'tenant', limit: 100, window: '1h' },
      },
    })
    const decisions = await Promise.all(
      [...people, ...people].map((user) => limiter.consume({ user, tenant: 't' })),
    )
    expect(tally(decisions)).toEqual({ allowed: 24, degraded: 0 })
    const tenantLeft = async () => (await limiter.peek({ user: 'new', tenant: 't' })).rules[1].remaining
    await expect.poll(tenantLeft).toBe(76)
  })

  test('settles, blocks and resets', async ({ rig }) => {
    const limiter = rig.limiter({ redis: connect(rig).redis, ...five })
    await limiter.settle(await limiter.consume('ann', { cost: 4 }), 1)
    expect(await charged(limiter, 'ann')).toBe(1)
    expect(await limiter.block('ann', '1m')).toEqual({ degraded: false })
    expect(await limiter.consume('ann')).toMatchObject({ reason: 'blocked', degraded: false })
    expect(await limiter.reset('ann')).toEqual({ degraded: false })
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, remaining: 4, degraded: false })
  })

  test('counts the request after SCRIPT FLUSH, once', async ({ rig }) => {
    const limiter = rig.limiter({ redis: connect(rig).redis, ...five })
    await limiter.consume('ann')
    await onMasters(kind, 'SCRIPT', 'FLUSH')
    expect(await limiter.consume('ann')).toMatchObject({ remaining: 3, degraded: false })
  })
})

describe.for(allClients.filter((kind) => kind.name !== 'a URL'))('$name, shared with the app', (kind) => {
  test('serves fifty limiters without a listener leak, and outlives them', async ({ rig }) => {
    const { redis, isReady } = rig.open(kind, targets[kind.topology])
    await until(isReady)
    const emitWarning = vi.spyOn(process, 'emitWarning')
    rig.defer(() => emitWarning.mockRestore())
    const listeners = () => ['ready', 'error', 'close', 'end'].map((event) => redis.listenerCount(event))
    const before = listeners()

    const limiters = Array.from({ length: 50 }, (_, n) => rig.limiter({ redis, ...five, name: `rule-${n}` }))
    const outcomes = await Promise.all(limiters.map((limiter) => burst(limiter, 'ann', 6)))
    expect(outcomes).toEqual(limiters.map(() => ({ allowed: 5, degraded: 0 })))

    await Promise.all(limiters.slice(1).map((limiter) => limiter.close()))
    expect(await burst(limiters[0], 'bob', 6)).toEqual({ allowed: 5, degraded: 0 })
    await limiters[0].close()
    expect(emitWarning).not.toHaveBeenCalled()
    expect(listeners()).toEqual(before)
    expect(await redis.get('still-open')).toBe(null)
  })
})

test.for(['node-redis', 'node-redis 5'].map(clientNamed))(
  '$name still tells the app of errors after a limiter has closed',
  async (kind, { rig }) => {
    const { redis, isReady } = rig.open(kind, targets.single)
    await until(isReady)
    const limiter = rig.limiter({ redis, ...five })
    await limiter.consume('ann')
    await limiter.close()

    const errors = []
    redis.on('error', (error) => errors.push(error.message))
    await targets.single.call('CLIENT', 'KILL', 'ID', String(await redis.clientId()))
    await until(() => errors.length > 0)
    expect(errors[0]).toBe('Socket closed unexpectedly')
  },
)

const ioredisOptions = [
  { lazyConnect: true },
  { stringNumbers: true },
  { enableAutoPipelining: true },
  { enableOfflineQueue: false },
  { enableReadyCheck: false },
]
const tunings = [
  ...['ioredis 6', 'ioredis 5'].flatMap((name) => ioredisOptions.map((options) => [name, options])),
  ...['ioredis 6 Cluster', 'ioredis 5 Cluster'].flatMap((name) => [
    [name, { lazyConnect: true }],
    [name, { enableAutoPipelining: true }],
    [name, { scaleReads: 'slave' }],
    [name, { redisOptions: { stringNumbers: true } }],
  ]),
  ['ioredis 6', { protocol: 2 }],
  ['ioredis 6', { protocol: 3, replyMapping: 'resp3' }],
  ...['node-redis', 'node-redis Cluster'].flatMap((name) => [
    [name, { RESP: 2 }],
    [name, { RESP: 3 }],
    [
      name,
      { commandOptions: { typeMapping: { [RESP_TYPES.NUMBER]: String, [RESP_TYPES.BLOB_STRING]: Buffer } } },
    ],
  ]),
]

test.for(tunings)('%s counts exactly with %j', async ([name, options], { rig }) => {
  const kind = clientNamed(name)
  const limiter = rig.limiter({ redis: rig.open(kind, targets[kind.topology], options).redis, ...five })
  await expectFiveEach(limiter)
  await onMasters(kind, 'SCRIPT', 'FLUSH')
  expect(await limiter.consume('ann')).toMatchObject({ limit: 5, remaining: 4, degraded: false })
})

const wrappers = {
  'whose commands are all made async': (redis) =>
    new Proxy(redis, {
      get: (target, name) =>
        /^(eval|pipeline|sendCommand)/.test(String(name))
          ? async (...args) => target[name](...args)
          : target[name],
    }),
  'that forbids pipelines': (redis) =>
    Object.assign(redis, {
      pipeline() {
        throw new Error('no pipelines here')
      },
    }),
}

test.for(Object.keys(wrappers))('an ioredis client %s counts exactly', async (name, { rig }) => {
  const kind = clientNamed('ioredis 6')
  const redis = wrappers[name](rig.open(kind, targets[kind.topology]).redis)
  await expectFiveEach(rig.limiter({ redis, ...five }))
})

test.for(['ioredis 6', 'ioredis 5', 'ioredis 6 Cluster', 'ioredis 5 Cluster'])(
  '%s is spared the flattening of arguments',
  async (name, { rig }) => {
    const kind = clientNamed(name)
    const { redis } = rig.open(kind, targets[kind.topology])
    const sendCommand = vi.spyOn(redis, 'sendCommand')
    await expectFiveEach(rig.limiter({ redis, ...five }))
    const [{ args }] = sendCommand.mock.calls.findLast(([command]) => command.name === 'evalsha')
    expect(args.flat()).toBe(args)
  },
)

const prefixable = [...singleClients.slice(1), ...clusterClients]

describe.for(['app:', '{app}:'])('with the keyPrefix %s', (keyPrefix) => {
  test.for(prefixable)('$name keeps every key under it', async (kind, { rig }) => {
    const { redis } = rig.open(kind, targets[kind.topology], { keyPrefix })
    const limiter = rig.limiter({ redis, ...five, algorithm: 'sliding-log' })
    await expectFiveEach(limiter)
    const keys = (await onMasters(kind, 'KEYS', `*${rig.prefix}*`)).flat()
    expect(keys.length).toBeGreaterThan(people.length)
    expect(keys.filter((key) => !key.startsWith(`${keyPrefix}${rig.prefix}:`))).toEqual([])
  })
})

test.for([
  ['single', singleClients],
  ['cluster', [...clusterClients, clientNamed('the URL of a Cluster node')]],
])('every %s client shares the same counters', async ([topology, kinds], { rig }) => {
  const left = []
  for (const kind of kinds) {
    const limiter = rig.limiter({ redis: rig.open(kind, targets[topology]).redis, ...five })
    left.push((await limiter.consume('zoë 名前 {x}')).remaining)
  }
  expect(left).toEqual([4, 3, 2, 1].slice(0, kinds.length))
})

test.for([-60_000, 60_000])(
  'a clock that is %i ms from that of Redis changes nothing',
  async (skewMs, { rig }) => {
    const skewed = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + skewMs)
    rig.defer(() => skewed.mockRestore())
    await expectFiveEach(rig.limiter({ redis: targets.single.url, ...five }))
  },
)

describe.for([...singleClients, ...clusterClients])('$name, when a reply is lost', (kind) => {
  async function behindProxies(rig) {
    const nodes = mastersOf(kind)
    const proxies = await Promise.all(nodes.map(rig.proxy))
    const detours = Object.fromEntries(
      nodes.map(({ host, port }, index) => [`${host}:${port}`, { host, port: proxies[index].port }]),
    )
    const { redis } = rig.open(kind, kind.topology === 'single' ? proxies[0] : { nodes: proxies, detours })
    const limiter = rig.limiter({ redis, ...five, limit: 100, algorithm: 'gcra' })
    async function losingTheReplyTo(call) {
      for (const proxy of proxies) proxy.loseReplyTo('ann')
      await call()
      await until(async () => !(await limiter.peek('ann')).degraded)
      expect(proxies.reduce((lost, proxy) => lost + proxy.lostReplies, 0)).toBeGreaterThan(0)
    }
    return { limiter, losingTheReplyTo }
  }

  test.concurrent('the request is counted once', async ({ rig }) => {
    const { limiter, losingTheReplyTo } = await behindProxies(rig)
    await limiter.consume('ann')
    await losingTheReplyTo(() => limiter.consume('ann'))
    expect(await charged(limiter, 'ann')).toBe(2)
  })

  test.concurrent('a refund is given once', async ({ rig }) => {
    const { limiter, losingTheReplyTo } = await behindProxies(rig)
    await limiter.consume('ann', { cost: 30 })
    const decision = await limiter.consume('ann', { cost: 10 })
    await losingTheReplyTo(() => limiter.settle(decision, 0))
    expect(await charged(limiter, 'ann')).toBe(30)
  })
})
