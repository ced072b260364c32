// Load is not an outage.
import { setImmediate } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { clientNamed, clusterClients, singleClients, url } from '../support/clients.js'
import { startCluster, startRedis } from '../support/redis.js'
import { burst, charged, tally, test } from '../support/rig.js'

const targets = {}
beforeAll(async () => {
  const [single, cluster] = await Promise.all([startRedis(), startCluster()])
  Object.assign(targets, { single, cluster })
})
afterAll(() => Promise.all(Object.values(targets).map((target) => target.stop())))

const kinds = [...singleClients, ...clusterClients]
const limiterOn = (rig, kind, limit) =>
  rig.limiter({ redis: rig.open(kind, targets[kind.topology]).redis, name: kind.name, limit, window: '1h' })
const blockEventLoop = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)

describe('an event loop blocked for a second', () => {
  test.for([
    ['before the checks are sent', 0],
    ['as they are sent', 1],
    ['while their replies are due', 2],
  ])('%s degrades nothing, on any client', async ([, turns], { rig }) => {
    const limiters = kinds.map((kind) => limiterOn(rig, kind, 100))
    await Promise.all(limiters.map((limiter) => limiter.consume('warm-up')))
    const outcomes = Promise.all(limiters.map((limiter) => burst(limiter, 'ann', 500)))
    for (let turn = 0; turn < turns; turn++) await setImmediate()
    blockEventLoop(1000)
    expect(await outcomes).toEqual(kinds.map(() => ({ allowed: 100, degraded: 0 })))
    expect(rig.warnings).toEqual([])
  })

  test('while the first connection is made degrades nothing, on any client', async ({ rig }) => {
    const outcomes = Promise.all(kinds.map((kind) => burst(limiterOn(rig, kind, 100), 'ann', 500)))
    await setImmediate()
    blockEventLoop(1100)
    expect(await outcomes).toEqual(kinds.map(() => ({ allowed: 100, degraded: 0 })))
  })
})

test('an event loop blocked for a second degrades nothing, with checks at every stage at once', async ({
  rig,
}) => {
  // Limiters with the same URL share a connection, so each set of them gets a URL of its own.
  let database = 0
  const open = () =>
    kinds.map((kind) =>
      kind === url
        ? rig.limiter({ redis: `${targets.single.url}/${++database}`, limit: 100, window: '1h' })
        : limiterOn(rig, kind, 100),
    )
  const bursts = (limiters, who) => Promise.all(limiters.map((limiter) => burst(limiter, who, 500)))
  const connected = [open(), open(), open()]
  await Promise.all(connected.flat().map((limiter) => limiter.peek('warm-up')))

  const repliesDue = bursts(connected[0], 'ann')
  await setImmediate()
  const beingSent = bursts(connected[1], 'bob')
  const connecting = bursts(open(), 'cat')
  await setImmediate()
  const notYetSent = bursts(connected[2], 'dan')
  blockEventLoop(1100)

  const exact = kinds.map(() => ({ allowed: 100, degraded: 0 }))
  for (const [moment, outcomes] of Object.entries({ repliesDue, beingSent, connecting, notYetSent }))
    expect(await outcomes, moment).toEqual(exact)
  expect(rig.warnings).toEqual([])
})

test.for(kinds)('$name stays exact through SCRIPT FLUSH under load', async (kind, { rig }) => {
  const limiter = limiterOn(rig, kind, 1_000_000)
  const target = targets[kind.topology]
  const total = { allowed: 0, degraded: 0 }
  let flushing = true
  const load = Array.from({ length: 4 }, async () => {
    while (flushing) {
      const { allowed, degraded } = await burst(limiter, 'ann', 50)
      total.allowed += allowed
      total.degraded += degraded
      await setImmediate()
    }
  })
  try {
    for (let flush = 0; flush < 10; flush++) {
      for (const node of target.nodes ?? [target]) await node.call('SCRIPT', 'FLUSH')
    }
  } finally {
    flushing = false
    await Promise.all(load)
  }
  expect(total).toEqual({ allowed: await charged(limiter, 'ann'), degraded: 0 })
})

test.for(['a URL', 'node-redis', 'ioredis 5 Cluster', 'node-redis Cluster'])(
  '%s decides 100,000 checks at once exactly',
  async (name, { rig }) => {
    const limiter = limiterOn(rig, clientNamed(name), 60)
    const checks = Array.from({ length: 100_000 }, (_, index) => limiter.consume(`client-${index % 1000}`))
    expect(tally(await Promise.all(checks))).toEqual({ allowed: 60_000, degraded: 0 })
  },
)

test('100,000 checks at once from fifty limiters on one client are exact', async ({ rig }) => {
  const { redis } = rig.open(clientNamed('ioredis 6'), targets.single)
  const limiters = Array.from({ length: 50 }, (_, n) =>
    rig.limiter({ redis, name: `rule-${n}`, algorithm: 'sliding-log', limit: 1500, window: '1h' }),
  )
  await Promise.all(limiters.map((limiter) => limiter.peek('ann')))
  const outcomes = await Promise.all(limiters.map((limiter) => burst(limiter, 'ann', 2000)))
  expect(outcomes).toEqual(limiters.map(() => ({ allowed: 1500, degraded: 0 })))
})
