// A master is lost, and its replica takes over.
import { vi } from 'vitest'
import { allClusterClients, nodeRedisSentinels, sentinelClients } from '../support/clients.js'
import { burst, charged, test } from '../support/rig.js'
import { until } from '../support/until.js'

// These mostly wait.
vi.setConfig({ maxConcurrency: 10, testTimeout: 40_000 })

/** Resolves once the replica has everything that was written before. */
async function replicated(master) {
  const read = async (field) =>
    Number(new RegExp(`${field}(\\d+)`).exec(await master.call('INFO', 'replication'))[1])
  const written = await read('master_repl_offset:')
  await until(async () => (await read('offset=')) >= written)
}

const kinds = allClusterClients
const people = Array.from({ length: 12 }, (_, index) => `person-${index}`)

test.concurrent.for([
  ['killed', 'kill'],
  ['frozen', 'freeze'],
])('Cluster clients follow the failover of a master that is %s', async ([, fault], { rig, expect }) => {
  const cluster = await rig.cluster(['--cluster-node-timeout', 1000])
  const [master] = cluster.nodes
  const replica = await cluster.addReplica(master)
  const limiters = kinds.map((kind) =>
    rig.limiter({ redis: rig.open(kind, cluster).redis, name: kind.name, limit: 10_000, window: '1h' }),
  )
  const spent = people.map((person) => `spent-${person}`)
  await Promise.all(limiters.flatMap((limiter) => spent.map((who) => limiter.consume(who, { cost: 9999 }))))
  await replicated(master)
  const traffics = limiters.map((limiter) => rig.traffic(limiter, people))
  await Promise.all(traffics.map((traffic) => traffic.untilHealthy()))

  await master[fault]()
  await expect.poll(() => replica.call('INFO', 'replication'), { timeout: 15_000 }).toContain('role:master')
  for (const [index, traffic] of traffics.entries()) {
    await traffic.untilHealthy()
    expect((await traffic.stop()).filter(({ allowed }) => !allowed)).toEqual([])
    for (const who of spent) {
      await expect
        .poll(async () => (await limiters[index].peek(who)).degraded, { timeout: 10_000 })
        .toBe(false)
      expect(await burst(limiters[index], who, 2)).toEqual({ allowed: 1, degraded: 0 })
    }
  }
})

const failovers = [
  ...[...sentinelClients, ...nodeRedisSentinels].flatMap((kind) =>
    ['kill', 'freeze'].map((fault) => ({ kind, name: kind.name, fault })),
  ),
  ...sentinelClients.map((kind) => ({
    kind,
    name: `${kind.name}, detecting`,
    fault: 'freeze',
    options: { failoverDetector: true },
  })),
]

test.concurrent.for(failovers)(
  '$name follows a failover after a $fault',
  async ({ kind, fault, options }, { rig, expect }) => {
    const deployment = await rig.sentinel()
    const { redis } = rig.open(kind, deployment, options)
    const limiter = rig.limiter({ redis, limit: 10_000, window: '1h' })
    const traffic = rig.traffic(limiter)
    await traffic.untilHealthy()
    await limiter.consume('ann', { cost: 9995 })
    await replicated(deployment.master)

    await deployment.master[fault]()
    await traffic.untilDegraded()
    await traffic.untilHealthy()

    const samples = await traffic.stop()
    expect(samples.filter(({ allowed, waitedMs }) => !allowed || waitedMs > 300)).toEqual([])
    expect(await deployment.replica.call('INFO', 'replication')).toContain('role:master')
    expect(await burst(limiter, 'ann', 10)).toEqual({ allowed: 5, degraded: 0 })
    // Nothing from the outage was charged later. One request may have been in flight at the crash.
    expect(await charged(limiter, 'steady')).toBeLessThanOrEqual(
      samples.filter((s) => !s.degraded).length + 1,
    )
    expect(rig.warnings).toEqual([expect.any(String)])
    expect(rig.notices).toHaveLength(1)
  },
)
