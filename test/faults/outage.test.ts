// One Redis server that goes away or goes silent, under steady traffic, with default options.
import { setTimeout } from 'node:timers/promises'
import { describe, expect, vi } from 'vitest'
import { clientNamed, singleClients, url } from '../support/clients.js'
import { burst, charged, test } from '../support/rig.js'
import { until } from '../support/until.js'

// These mostly wait.
vi.setConfig({ maxConcurrency: 12 })

const TIMEOUT_MS = 250
const roomy = { limit: 1_000_000, window: '1h' }
const counted = (samples) => samples.filter((sample) => !sample.degraded).length
const longestWait = (samples) => Math.max(...samples.map((sample) => sample.waitedMs))

async function expectNoneWaits(traffic) {
  const samples = await traffic.next(60)
  expect(samples.filter(({ allowed, degraded, immediate }) => !(allowed && degraded && immediate))).toEqual(
    [],
  )
}

async function expectResumesWithinASecond(client, traffic) {
  await until(client.isReady)
  const readyAt = performance.now()
  await traffic.untilHealthy()
  expect(performance.now() - readyAt).toBeLessThan(1000)
}

describe.for(singleClients)('$name', { concurrent: true }, (kind) => {
  function drive(rig, target) {
    const client = rig.open(kind, target)
    const limiter = rig.limiter({ redis: client.redis, ...roomy })
    return { client, limiter, traffic: rig.traffic(limiter) }
  }

  test('serves when Redis is down at start, and limits once it is there', async ({ rig }) => {
    const server = await rig.redis()
    await server.kill()
    const { client, limiter, traffic } = drive(rig, server)
    await traffic.untilDegraded()
    await expectNoneWaits(traffic)
    await server.start()
    await expectResumesWithinASecond(client, traffic)

    const samples = await traffic.stop()
    expect(longestWait(samples)).toBeLessThan(TIMEOUT_MS)
    expect(await charged(limiter, 'steady')).toBe(counted(samples))
    expect(rig.warnings).toEqual([expect.stringContaining('ECONNREFUSED')])
    expect(rig.notices).toHaveLength(1)
  })

  test('rides out a crash and a restart, and charges nothing from the outage', async ({ rig }) => {
    const server = await rig.redis()
    const { client, limiter, traffic } = drive(rig, server)
    const events = []
    limiter
      .on('degraded', (error) => events.push(error instanceof Error))
      .on('recovered', () => events.push('over'))
    await traffic.untilHealthy()
    await server.kill()
    await traffic.untilDegraded()
    await expectNoneWaits(traffic)
    const beforeRestart = traffic.samples.length
    await server.start()
    await expectResumesWithinASecond(client, traffic)

    const samples = await traffic.stop()
    expect(longestWait(samples)).toBeLessThan(TIMEOUT_MS + 50)
    expect(await charged(limiter, 'steady')).toBe(counted(samples.slice(beforeRestart)))
    expect([rig.warnings.length, rig.notices.length, events]).toEqual([1, 1, [true, 'over']])
  })

  test('gives up on a frozen Redis after the timeout, and charges nothing when it thaws', async ({ rig }) => {
    const server = await rig.redis()
    const client = rig.open(kind, server)
    const limiter = rig.limiter({ redis: client.redis, ...roomy })
    expect(await burst(limiter, 'steady', 10)).toEqual({ allowed: 10, degraded: 0 })
    server.freeze()
    const traffic = rig.traffic(limiter)
    await traffic.untilDegraded()
    await expectNoneWaits(traffic)
    await setTimeout(1000)
    server.thaw()
    await expectResumesWithinASecond(client, traffic)

    const samples = await traffic.stop()
    expect(longestWait(samples)).toBeLessThan(TIMEOUT_MS + 50)
    expect(await charged(limiter, 'steady')).toBe(10 + counted(samples))
    expect([rig.warnings.length, rig.notices.length]).toEqual([1, 1])
  })

  test('gives up on a connection that swallows bytes, and stops feeding it', async ({ rig }) => {
    const proxy = await rig.proxy(await rig.redis())
    const client = rig.open(kind, proxy)
    const limiter = rig.limiter({ redis: client.redis, ...roomy })
    expect(await burst(limiter, 'steady', 10)).toEqual({ allowed: 10, degraded: 0 })
    proxy.swallow()
    const traffic = rig.traffic(limiter)
    await traffic.untilDegraded()
    await expectNoneWaits(traffic)
    const swallowed = proxy.swallowedBytes
    await traffic.next(200)
    expect(proxy.swallowedBytes - swallowed).toBeLessThan(2000)

    proxy.fix()
    // The limiter replaces a dead connection of its own. One that belongs to the app is left to TCP.
    if (kind !== url) proxy.cut()
    await traffic.untilHealthy()
    const samples = await traffic.stop()
    expect(longestWait(samples)).toBeLessThan(TIMEOUT_MS + 50)
    expect(await charged(limiter, 'steady')).toBe(10 + counted(samples))
  })

  test('waits at most a second for a first connection that never answers', async ({ rig }) => {
    const server = await rig.redis()
    server.freeze()
    const { client, traffic } = drive(rig, server)
    await traffic.untilDegraded()
    await expectNoneWaits(traffic)
    server.thaw()
    await expectResumesWithinASecond(client, traffic)
    expect(longestWait(await traffic.stop())).toBeLessThan(1000 + 50)
  })
})

test.concurrent('answers a request that the client has dropped, while later ones succeed', async ({
  rig,
}) => {
  const proxy = await rig.proxy(await rig.redis())
  const forgetful = { autoResendUnfulfilledCommands: false, retryStrategy: () => 0 }
  const limiter = rig.limiter({ redis: rig.open(clientNamed('ioredis 5'), proxy, forgetful).redis, ...roomy })
  const traffic = rig.traffic(limiter)
  await traffic.untilHealthy()
  proxy.loseReplyTo('steady')
  expect(longestWait(await traffic.next(100))).toBeLessThan(TIMEOUT_MS + 50)
  await traffic.untilHealthy()
})

test.concurrent('follows a URL to its new master when the old one turns read-only', async ({ rig }) => {
  const [old, promoted] = await Promise.all([rig.redis(), rig.redis()])
  const address = { host: old.host, port: old.port }
  const { redis } = rig.open(url, await rig.proxy(address))
  const traffic = rig.traffic(rig.limiter({ redis, ...roomy }))
  await traffic.untilHealthy()
  address.port = promoted.port
  await old.call('REPLICAOF', promoted.host, promoted.port)
  await traffic.untilDegraded()
  await traffic.untilHealthy()
  expect(rig.warnings).toEqual([expect.stringContaining('READONLY')])
})
