// A Redis that is busy, or that has dropped a connection, has not failed. All with the default timeout.
import { setTimeout } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, vi } from 'vitest'
import { clientNamed, clusterClients, otherClients, singleClients } from '../support/clients.js'
import { startCluster, startRedis } from '../support/redis.js'
import { burst, charged, tally, test } from '../support/rig.js'
import { until } from '../support/until.js'

const targets = {}
beforeAll(async () => {
  const [single, cluster] = await Promise.all([startRedis(), startCluster()])
  Object.assign(targets, { single, cluster })
})
afterAll(() => Promise.all(Object.values(targets).map((target) => target.stop())))

const ten = { limit: 10, window: '1h' }
const nodesOf = ({ topology }) => (topology === 'single' ? [targets.single] : targets.cluster.nodes)

async function connected(rig, kind, options?) {
  const { redis } = rig.open(kind, targets[kind.topology], options)
  const limiter = rig.limiter({ redis, ...ten })
  await Promise.all(Array.from({ length: 24 }, (_, n) => limiter.peek(`person-${n}`)))
  return { redis, limiter }
}

describe("behind the app's own commands", () => {
  /** Holds Redis for 10 ms. It is long, because Redis answers what it has read of a connection in one go. */
  const SLOW = `--${' '.repeat(8000)}
    local function now() local time = redis.call('TIME') return time[1] * 1e6 + time[2] end
    local from = now() while now() - from < 10000 do end`
  const runSlow = (redis, key) =>
    'isCluster' in redis ? redis.eval(SLOW, 1, key) : redis.eval(SLOW, { keys: [key] })

  test.for([
    ['ioredis 6'],
    ['ioredis 5', { enableAutoPipelining: true }],
    ['ioredis 6 Cluster'],
    ['node-redis'],
    ['node-redis 5 Cluster'],
    ['node-redis 6 pool', { maximum: 1 }],
  ])('checks wait their turn on %s %j', async ([name, options], { rig }) => {
    const kind = clientNamed(name)
    const { redis, limiter } = await connected(rig, kind, options)
    await limiter.consume('ann')
    const keys = await Promise.all(nodesOf(kind).map((node) => node.call('KEYS', `${rig.prefix}:*ann`)))
    const work = Promise.all(Array.from({ length: 45 }, () => runSlow(redis, keys.flat()[0])))
    await setTimeout(5)
    expect(await burst(limiter, 'ann', 20)).toEqual({ allowed: 9, degraded: 0 })
    await work
  })

  test.for(['ioredis 6 Cluster', 'node-redis Cluster'])(
    'replies from other masters do not hide a frozen one from %s',
    async (name, { rig }) => {
      const { redis, limiter } = await connected(rig, clientNamed(name))
      await limiter.consume('ann')
      const keys = await Promise.all(
        targets.cluster.nodes.map((node) => node.call('KEYS', `${rig.prefix}:*ann`)),
      )
      const master = targets.cluster.nodes[keys.findIndex((found) => found.length > 0)]
      master.freeze()
      rig.defer(() => master.thaw())
      const chatter = setInterval(() => ['a', 'b', 'c'].map((key) => redis.get(key).catch(() => {})), 5)
      rig.defer(() => clearInterval(chatter))
      expect(await limiter.consume('ann')).toMatchObject({ degraded: true })
    },
  )
})

test('a fleet that bursts at once, with more work than Redis does in a timeout, is exact', async ({
  rig,
}) => {
  const rule = { by: 'user', limit: 2, window: '1h', algorithm: 'sliding-log' }
  const rules = Object.fromEntries(Array.from({ length: 8 }, (_, n) => [`rule-${n}`, rule]))
  const fleet = Array.from({ length: 400 }, () =>
    rig.limiter({ redis: rig.open(clientNamed('ioredis 6'), targets.single).redis, rules }),
  )
  for (const limiter of fleet) await until(async () => (await limiter.health()).ok)
  const checks = fleet.flatMap((limiter, server) =>
    Array.from({ length: 40 }, (_, n) => limiter.consume({ user: `${server >> 1}.${n}` })),
  )
  // Each user asks twice, so a batch that was charged twice would deny somebody.
  expect(tally(await Promise.all(checks))).toEqual({ allowed: 16_000, degraded: 0 })
})

test('a Redis that turns slow, within the timeout, is asked once for a request, and decides a burst', async ({
  rig,
}) => {
  const proxy = await rig.proxy(await rig.redis())
  const limiter = rig.limiter({ redis: proxy.url, ...ten })
  await limiter.peek('ann')
  proxy.delayMs = 120
  const roundTrip = vi.fn()
  limiter.on('roundtrip', roundTrip)
  expect(await limiter.consume('ann')).toMatchObject({ remaining: 9, degraded: false })
  expect(roundTrip).toHaveBeenCalledOnce()
  expect(await burst(limiter, 'ann', 200)).toEqual({ allowed: 9, degraded: 0 })
})

test.for([
  ['goes silent', (proxy) => proxy.swallow()],
  ['refuses connections', (proxy) => proxy.refuse()],
])('requests that wait their turn give up in time on a Redis that %s', async ([, fault], { rig }) => {
  const longestPause = vi.spyOn(Math, 'random').mockReturnValue(0.999)
  rig.defer(() => longestPause.mockRestore())
  const proxy = await rig.proxy(await rig.redis())
  const limiter = rig.limiter({
    redis: proxy.url,
    ...ten,
    algorithm: 'sliding-log',
  })
  await limiter.peek('ann')
  proxy.delayMs = 100
  const outcome = burst(limiter, 'ann', 20)
  // The second reply that says "too late" starts the pause.
  let replies = 0
  await new Promise((resolve) => limiter.on('roundtrip', () => ++replies === 2 && resolve(0)))
  fault(proxy)
  const traffic = rig.traffic(limiter)
  await Promise.all([outcome, traffic.next(1)])
  expect(Math.max(...(await traffic.stop()).map(({ waitedMs }) => waitedMs))).toBeLessThan(300)
  expect(rig.warnings).toHaveLength(1)
})

describe.for([...singleClients, ...clusterClients, ...otherClients])('$name', (kind) => {
  test('a dropped connection opens no limit, whether it was idle or in use', async ({ rig }) => {
    const { limiter } = await connected(rig, kind)
    const drop = () => Promise.all(nodesOf(kind).map((node) => node.call('CLIENT', 'KILL', 'TYPE', 'normal')))
    await drop()
    expect(await burst(limiter, 'ann', 20)).toEqual({ allowed: 10, degraded: 0 })

    const roomy = rig.limiter({ redis: (await connected(rig, kind)).redis, limit: 1_000_000, window: '1h' })
    const traffic = rig.traffic(roomy)
    await traffic.next(2)
    await drop()
    await traffic.next(5)
    const samples = await traffic.stop()
    expect(tally(samples)).toEqual({ allowed: await charged(roomy, 'steady'), degraded: 0 })
    expect(rig.warnings).toEqual([])
  })
})

test.for(['a URL', 'ioredis 6'])('faked timers do not stop a limiter on %s', async (name, { rig }) => {
  const { limiter } = await connected(rig, clientNamed(name))
  vi.useFakeTimers()
  rig.defer(() => vi.useRealTimers())
  expect(await burst(limiter, 'ann', 20)).toEqual({ allowed: 10, degraded: 0 })
  targets.single.freeze()
  rig.defer(() => targets.single.thaw())
  expect(await limiter.consume('bob')).toMatchObject({ degraded: true })
})

test("nothing is charged late when the app's clock is ahead, not even a first request", async ({ rig }) => {
  const now = Date.now
  const ahead = vi.spyOn(Date, 'now').mockImplementation(() => now() + 60_000)
  rig.defer(() => ahead.mockRestore())
  const clients = [rig.open(singleClients[1], targets.single), rig.open(clusterClients[0], targets.cluster)]
  await until(() => clients.every(({ isReady }) => isReady()))
  const limiters = clients.map(({ redis }) => rig.limiter({ redis, ...ten }))
  const servers = [targets.single, ...targets.cluster.nodes]
  for (const server of servers) server.freeze()
  const outcomes = await Promise.all(limiters.map((limiter) => burst(limiter, 'ann', 5)))
  for (const server of servers) server.thaw()

  expect(outcomes).toEqual(limiters.map(() => ({ allowed: 5, degraded: 5 })))
  await until(() => rig.notices.length === 2)
  for (const limiter of limiters) expect(await charged(limiter, 'ann')).toBe(0)
})
