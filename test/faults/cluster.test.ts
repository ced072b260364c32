import { setTimeout } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { allClusterClients, clusterClients } from '../support/clients.js'
import { startCluster } from '../support/redis.js'
import { burst, charged, test } from '../support/rig.js'

let cluster: Awaited<ReturnType<typeof startCluster>>
beforeAll(async () => {
  cluster = await startCluster()
})
afterAll(() => cluster.stop())

const people = Array.from({ length: 12 }, (_, index) => `person-${index}.`)
const keysOn = (node, rig, pattern) => node.call('KEYS', `${rig.prefix}:*${pattern}*`)

/** Steady traffic from every person through every Cluster client, each with counters of its own. */
async function driveEveryClient(rig) {
  const drives = clusterClients.map((kind) => {
    const warnings = []
    const logger = { warn: (line) => warnings.push(line), info() {} }
    const { redis } = rig.open(kind, cluster)
    const limiter = rig.limiter({ redis, logger, name: kind.name, limit: 1_000_000, window: '1h' })
    return { name: kind.name, limiter, warnings, traffic: rig.traffic(limiter, people) }
  })
  await Promise.all(drives.map(({ traffic }) => traffic.untilHealthy()))
  return drives
}

async function expectExact({ name, limiter, traffic }, subjects) {
  for (const subject of subjects) {
    const samples = traffic.samples.filter((sample) => sample.subject === subject)
    expect(samples.filter(({ degraded }) => degraded).length, `${name}: degraded`).toBe(0)
    expect(await charged(limiter, subject), `${name}: charged`).toBe(samples.length)
  }
}

test('keys spread over the masters within 25% of even', async ({ rig }) => {
  const limiter = rig.limiter({ redis: rig.open(clusterClients[0], cluster).redis, limit: 1, window: '1h' })
  await Promise.all(Array.from({ length: 6000 }, (_, n) => limiter.consume(`10.0.${n >> 8}.${n & 255}`)))
  for (const node of cluster.nodes) {
    expect(Math.abs((await keysOn(node, rig, '=10.0.')).length - 2000)).toBeLessThanOrEqual(500)
  }
})

test('a quota on one node is not crossed by requests that a rule on another denies', async ({ rig }) => {
  const rules = {
    tokens: {
      by: 'tenant',
      limit: 100,
      window: 'month',
      anchor: new Date(),
      timeZone: 'Asia/Kolkata',
      unit: 'tokens',
      notifyAt: [0.5],
    },
    user: { by: 'user', limit: 1, window: '1h' },
  }
  const limiter = rig.limiter({ redis: rig.open(clusterClients[0], cluster).redis, rules })
  const events = []
  limiter.on('threshold', ({ used }) => events.push(used))
  const everyone = (cost) =>
    Promise.all(people.map((user) => limiter.consume({ user, tenant: 'acme' }, { cost })))
  const [first] = await everyone({ tokens: 4 })
  expect((await everyone({ tokens: 4 })).map(({ rule }) => rule)).toEqual(people.map(() => 'user'))
  expect(events).toEqual([])
  await limiter.settle(first, { tokens: 60 })
  expect(events).toEqual([104])
  expect(await limiter.usage({ tenant: 'acme' })).toMatchObject([{ rule: 'tokens', used: 104, remaining: 0 }])
})

test.for(['reset', 'refund'])('a denial that a %s overtakes is not remembered', async (change, { rig }) => {
  const rules = {
    user: { by: 'user', limit: 1, window: '1h' },
    tenant: { by: 'tenant', limit: 9, window: '1h' },
  }
  const limiter = rig.limiter({ redis: rig.open(clusterClients[0], cluster).redis, rules })
  const subject = { user: 'ann', tenant: 'acme' }
  const first = await limiter.consume(subject)
  const [second] = await Promise.all([
    limiter.consume(subject),
    change === 'reset' ? limiter.reset(subject, { rule: 'user' }) : limiter.settle(first, 0),
  ])
  expect(second.allowed).toBe(false)
  expect(await limiter.consume(subject)).toMatchObject({ allowed: true, degraded: false })
})

test('60,000 requests at once, each across lanes, are all decided in good time', async ({ rig }) => {
  const rules = Object.fromEntries(['user', 'tenant'].map((by) => [by, { by, limit: 300, window: '1h' }]))
  const limiter = rig.limiter({ redis: rig.open(clusterClients[0], cluster).redis, rules })
  const decisions = await Promise.all(
    Array.from({ length: 60_000 }, (_, n) => limiter.consume({ user: n, tenant: `t${n % 200}` })),
  )
  expect(decisions.filter(({ allowed, degraded }) => allowed && !degraded)).toHaveLength(60_000)
})

test('address, user and tenant rules from four processes pass no limit, and charge no denial', async ({
  rig,
}) => {
  const limits = { ip: 60, user: 50, tenant: 400 }
  const rules = Object.fromEntries(
    Object.entries(limits).map(([by, limit]) => [by, { by, limit, window: '1h' }]),
  )
  // One tenant runs into its own limit, the others into those of their users and addresses.
  const subjects = Array.from({ length: 200 }, (_, n) => ({
    ip: `10.1.0.${n % 17}`,
    user: `user-${n % 20}`,
    tenant: n % 20 < 14 ? 'big' : `small-${n % 2}`,
  }))
  const nodes = cluster.nodes.map(({ host, port }) => ({ host, port }))
  const reports = await rig.race(() => ({
    options: { prefix: rig.prefix, rules },
    nodes,
    subjects,
    checks: 2500,
  }))
  expect(reports.map(({ degraded }) => degraded)).toEqual([0, 0, 0, 0])

  const admitted = reports.flatMap((report) => report.admitted)
  expect(admitted.length).toBeGreaterThanOrEqual(650)
  const limiter = rig.limiter({ redis: rig.open(clusterClients[0], cluster).redis, rules })
  for (const subject of subjects.slice(0, 20)) {
    const left = Object.entries(limits).map(
      ([by, limit]) => limit - admitted.filter((request) => request.subject[by] === subject[by]).length,
    )
    // What Redis has left is never negative, so this also shows that no limit was passed.
    await expect
      .poll(async () => (await limiter.peek(subject)).rules.map(({ remaining }) => remaining))
      .toEqual(left)
  }
})

test.for(clusterClients)(
  'a request that asks one tag after another waits one timeout on $name',
  async (kind, { rig }) => {
    const lockout = { limit: 1000, window: '1h', blockFor: '1h' }
    const rules = { user: { by: 'user', ...lockout }, tenant: { by: 'tenant', ...lockout } }
    const limiter = rig.limiter({ redis: rig.open(kind, cluster).redis, rules })
    expect(await limiter.health()).toEqual({ ok: true })
    for (const node of cluster.nodes) {
      node.freeze()
      rig.defer(() => node.thaw())
    }
    const subjects = people.map((user, n) => ({ user, tenant: `tenant-${n}` }))
    let sent = 0
    // Few enough that most tags have had no request by the time that the first one gives up.
    const traffic = rig.traffic({ consume: () => limiter.consume(subjects[sent++ < 3 ? 0 : 1]) })
    await traffic.untilDegraded()
    expect(Math.max(...(await traffic.stop()).map(({ waitedMs }) => waitedMs))).toBeLessThan(300)
    const later = await rig.traffic(limiter, subjects).next(subjects.length)
    expect(later.filter(({ degraded, immediate }) => !degraded || !immediate)).toEqual([])
  },
)

describe('while a slot is being moved', () => {
  const kinds = allClusterClients

  /** Starts to move the slot of ann, who has used one of five in every limiter, and leaves her keys where they are. */
  async function startMove(rig, options?) {
    const limiters = kinds.map((kind) =>
      rig.limiter({
        redis: rig.open(kind, cluster).redis,
        name: kind.name,
        limit: 5,
        window: '1h',
        ...options,
      }),
    )
    await Promise.all(limiters.map((limiter) => limiter.consume('ann')))
    const keys = await Promise.all(cluster.nodes.map((node) => keysOn(node, rig, '=ann')))
    const from = cluster.nodes[keys.findIndex((found) => found.length > 0)]
    const to = cluster.nodes.find((node) => node !== from)
    const slot = await from.call('CLUSTER', 'KEYSLOT', keys.flat()[0])
    await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', await from.call('CLUSTER', 'MYID'))
    await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', await to.call('CLUSTER', 'MYID'))
    const end = () => Promise.all([from, to].map((node) => node.call('CLUSTER', 'SETSLOT', slot, 'STABLE')))
    rig.defer(end)
    return { bursts: () => Promise.all(limiters.map((limiter) => burst(limiter, 'ann', 20))), end }
  }

  test('requests wait for a move that ends within the timeout', async ({ rig }) => {
    const { bursts, end } = await startMove(rig, { timeout: '2s' })
    const outcomes = bursts()
    await setTimeout(50)
    await end()
    expect(await outcomes).toEqual(kinds.map(() => ({ allowed: 4, degraded: 0 })))
  })

  test('a longer one is counted in process, and does not fail open', async ({ rig }) => {
    const { bursts } = await startMove(rig)
    expect(await bursts()).toEqual(kinds.map(() => ({ allowed: 5, degraded: 20 })))
    expect(await bursts()).toEqual(kinds.map(() => ({ allowed: 0, degraded: 20 })))
    expect(rig.warnings).toEqual(kinds.map(() => expect.stringContaining('slot is being moved')))
  })
})

describe('under steady traffic through every client', () => {
  async function moveSlot(slot, from, to) {
    const [fromId, toId] = await Promise.all([from, to].map((node) => node.call('CLUSTER', 'MYID')))
    await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId)
    await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId)
    for (;;) {
      const keys = await from.call('CLUSTER', 'GETKEYSINSLOT', slot, 100)
      if (keys.length === 0) break
      await from.call('MIGRATE', to.host, to.port, '', 0, 5000, 'KEYS', ...keys)
      await setTimeout(10)
    }
    for (const node of new Set([to, from, ...cluster.nodes]))
      await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', toId)
  }

  async function peopleOn(node, rig) {
    const keys = await keysOn(node, rig, 'person-')
    return people.filter((person) => keys.some((key) => key.endsWith(person)))
  }

  test('slots are resharded live', async ({ rig }) => {
    const drives = await driveEveryClient(rig)
    const [from, to] = cluster.nodes
    const moved = await peopleOn(from, rig)
    const keys = await keysOn(from, rig, 'person-')
    const slots = new Set(await Promise.all(keys.map((key) => from.call('CLUSTER', 'KEYSLOT', key))))
    expect(slots.size).toBeGreaterThan(0)
    for (const slot of slots) await moveSlot(slot, from, to)
    expect(await peopleOn(from, rig)).toEqual([])
    for (const slot of slots) await moveSlot(slot, to, from)

    for (const drive of drives) {
      await drive.traffic.untilHealthy()
      const samples = await drive.traffic.stop()
      await expectExact(
        drive,
        people.filter((person) => !moved.includes(person)),
      )
      for (const person of moved) {
        const own = samples.filter(({ subject }) => subject === person)
        const counted = own.filter(({ degraded }) => !degraded).length
        // Redis can run a check just inside its deadline, and reply just after. No other degraded one is charged.
        const abandoned = own.filter(({ degraded, immediate }) => degraded && !immediate).length
        const extra = (await charged(drive.limiter, person)) - counted
        expect(extra, drive.name).toBeGreaterThanOrEqual(0)
        expect(extra, drive.name).toBeLessThanOrEqual(abandoned)
      }
    }
  })

  test.for([
    ['frozen', (node) => node.freeze(), (node) => node.thaw()],
    ['killed', (node) => node.kill(), (node) => node.start()],
  ])('a master that is %s degrades only its own keys, and recovers', async ([, fault, fix], { rig }) => {
    const drives = await driveEveryClient(rig)
    const [, sick] = cluster.nodes
    const affected = await peopleOn(sick, rig)
    expect(affected.length).toBeGreaterThan(0)
    await fault(sick)
    await setTimeout(1000)
    const during = await Promise.all(drives.map(({ traffic }) => traffic.next(10 * people.length)))
    await fix(sick)
    await cluster.ready()

    for (const [index, drive] of drives.entries()) {
      const own = during[index].filter(({ subject }) => affected.includes(subject))
      expect(
        own.filter(({ degraded, immediate }) => !degraded || !immediate),
        drive.name,
      ).toEqual([])
      await drive.traffic.untilHealthy()
      const samples = await drive.traffic.stop()
      expect(samples.filter(({ allowed }) => !allowed)).toEqual([])
      await expectExact(
        drive,
        people.filter((person) => !affected.includes(person)),
      )
      expect(drive.warnings, drive.name).toHaveLength(1)
    }
  })
})
