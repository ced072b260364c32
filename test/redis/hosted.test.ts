// Redis as hosted services offer it. Each must work with no option.
import { execFile } from 'node:child_process'
import { setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { afterAll, beforeAll, describe, expect, vi } from 'vitest'
import { fromRedis, publishPolicy } from '../../src/policy.js'
import { clientNamed, singleClients } from '../support/clients.js'
import { runCommand } from '../support/command.js'
import { makeCertificate, startTlsFront, startTwemproxy } from '../support/fronts.js'
import { claimPort } from '../support/ports.js'
import { startCluster, startRedis, startSlotEnforcing } from '../support/redis.js'
import { burst, tally, test } from '../support/rig.js'
import { until } from '../support/until.js'

const five = { name: 'five', limit: 5, window: '1h', timeout: '2s' }
const people = Array.from({ length: 24 }, (_, index) => `person-${index}`)
const exact = { allowed: 5 * people.length, degraded: 0 }

const certificate = makeCertificate()
const tlsPorts = new Map()
let shards
let enforcing
let cluster
beforeAll(async () => {
  const { cert, key } = certificate
  const tls = ['--tls-cert-file', cert, '--tls-key-file', key, '--tls-auth-clients', 'no']
  ;[enforcing, cluster, ...shards] = await Promise.all([
    startSlotEnforcing(),
    startCluster(tls),
    startRedis(),
    startRedis(),
  ])
  for (const node of cluster.nodes) {
    // A port that is taken is refused, and another is tried.
    await until(() => {
      tlsPorts.set(node, claimPort())
      return node.call('CONFIG', 'SET', 'tls-port', tlsPorts.get(node)).catch(() => false)
    })
  }
})
afterAll(() => Promise.all([enforcing, cluster, ...shards, certificate].map((each) => each.stop())))

/** Eight checks a person, all at once and spread over the limiters. */
async function eightEach(...limiters) {
  const checks = people.flatMap((person) =>
    Array.from({ length: 8 }, (_, n) => limiters[n % limiters.length].consume(person)),
  )
  return tally(await Promise.all(checks))
}

async function expectEverythingWorks(rig, redis) {
  const limiters = [0, 1, 2, 3].map(() => rig.limiter({ redis, ...five }))
  expect(await eightEach(...limiters)).toEqual(exact)
  // Whichever limiters came last did the rejecting. Asking each makes it write what it has.
  await Promise.all(limiters.map((limiter) => limiter.top()))
  const top = await limiters[3].top({ count: 200 })
  expect(top.map(({ rejections }) => rejections)).toEqual(people.map(() => 3))
  expect(await limiters[1].block('ann', '1m')).toEqual({ degraded: false })
  expect(await limiters[2].consume('ann')).toMatchObject({ reason: 'blocked', degraded: false })
  expect(await limiters[3].health()).toEqual({ ok: true })

  await publishPolicy(
    redis,
    { rules: { published: { by: 'global', limit: 7, window: '1m' } } },
    { prefix: rig.prefix },
  )
  const follower = rig.limiter({ redis, timeout: '2s', policy: fromRedis() })
  await until(async () => (await follower.peek('ann')).limit === 7)
  expect(rig.warnings).toEqual([])
}

const trusting = { NODE_EXTRA_CA_CERTS: certificate.cert }

async function burstInProcess(rig, redis) {
  const path = fileURLToPath(new URL('../support/processes/burst.js', import.meta.url))
  const args = [path, JSON.stringify({ redis, prefix: rig.prefix, ...five })]
  const env = { ...process.env, ...trusting }
  return JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout)
}

async function command(rig, redis, ...words) {
  const args = [...words, '--json', '--redis', redis, '--prefix', rig.prefix]
  const { code, stdout, stderr } = await runCommand(args, { env: trusting })
  expect(code, stderr).toBe(0)
  return JSON.parse(stdout)
}
const inspect = (rig, redis) => command(rig, redis, 'inspect', 'person-1')

async function expectCommandWorks(rig, redis) {
  const limiter = rig.limiter({ redis, ...five })
  await burst(limiter, 'person-1', 6)
  await limiter.close()
  expect(await inspect(rig, redis)).toMatchObject([{ rule: 'five', remaining: 0 }])
}

describe('one endpoint that enforces hash slots', () => {
  test.for([...singleClients, clientNamed('node-redis 6 pool')])('works with $name', (kind, { rig }) =>
    expectEverythingWorks(rig, rig.open(kind, enforcing).redis),
  )

  test('works with the command', ({ rig }) => expectCommandWorks(rig, enforcing.url))

  test('is recognised when it was out of reach at the start', async ({ rig }) => {
    const proxy = await rig.proxy(enforcing)
    proxy.refuse()
    const limiter = rig.limiter({ redis: proxy.url, ...five })
    expect(await limiter.peek('ann')).toMatchObject({ degraded: true })
    proxy.fix()
    await until(() => rig.notices.length > 0)
    expect(await eightEach(limiter)).toEqual(exact)
    expect([rig.warnings.length, rig.notices.length]).toEqual([1, 1])
  })

  test('decides the requests that wait for the first reply, although close() is called', async ({ rig }) => {
    const limiter = rig.limiter({ redis: enforcing.url, ...five })
    const [outcomes] = await Promise.all([eightEach(limiter), limiter.close()])
    expect(outcomes).toEqual(exact)
  })
})

describe.for([
  ['has no TIME', ['--rename-command', 'TIME', '']],
  ['has an ACL without TIME', ['--user', 'default', 'on', 'nopass', '~*', '+@all', '-time']],
])('a server that %s', ([, args]) => {
  let server
  beforeAll(async () => {
    server = await startRedis(args)
  })
  afterAll(() => server.stop())

  test.for(singleClients)('works with $name', (kind, { rig }) =>
    expectEverythingWorks(rig, rig.open(kind, server).redis),
  )

  test("still decides by its own clock, whatever the app's says", async ({ rig }) => {
    const brief = { redis: server.url, ...five, limit: 1, window: '400ms' }
    expect(await burst(rig.limiter(brief), 'ann', 2)).toEqual({ allowed: 1, degraded: 0 })
    const ahead = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000)
    rig.defer(() => ahead.mockRestore())
    const limiter = rig.limiter(brief)
    const denial = await limiter.consume('ann')
    expect(denial).toMatchObject({ allowed: false, degraded: false })
    await setTimeout(denial.retryAfterMs + 2)
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, degraded: false })
  })
})

test('a server that starts to refuse TIME is back after one probe', async ({ rig }) => {
  const server = await rig.redis()
  const limiter = rig.limiter({ redis: server.url, ...five })
  await burst(limiter, 'ann', 2)
  await server.call('ACL', 'SETUSER', 'default', '-time')
  // Two at once, since a lone request can do without TIME.
  const peeks = () => Promise.all([limiter.peek('ann'), limiter.peek('ann')])
  await until(async () => (await peeks()).every(({ degraded }) => !degraded))
  expect(await burst(limiter, 'ann', 5)).toEqual({ allowed: 3, degraded: 0 })
})

describe('one node of a Cluster', () => {
  test('leads to the rest, by its URL', ({ rig }) => expectEverythingWorks(rig, cluster.nodes[1].url))

  test('does not keep the process alive', async ({ rig }) => {
    expect(await burstInProcess(rig, cluster.nodes[0].url)).toEqual(exact)
  })

  test("is named as the mistake behind the app's plain client, which still limits", async ({ rig }) => {
    const limiter = rig.limiter({
      redis: rig.open(clientNamed('ioredis 6'), cluster.nodes[0]).redis,
      ...five,
    })
    expect(await eightEach(limiter)).toMatchObject({ allowed: exact.allowed })
    expect(rig.warnings).toEqual([expect.stringContaining('pass its URL, or a Cluster client')])
  })
})

describe('behind Twemproxy', () => {
  async function behindProxy(rig) {
    const proxy = await startTwemproxy(shards)
    rig.defer(proxy.stop)
    return proxy.path
  }

  test('limits are exact', async ({ rig }) => expectEverythingWorks(rig, await behindProxy(rig)))
  test('the command works', async ({ rig }) => expectCommandWorks(rig, await behindProxy(rig)))
})

describe('TLS', () => {
  test.for(['rediss', 'valkeys'])('%s:// sends the name of the server', async (scheme, { rig }) => {
    const front = await startTlsFront(shards[0], certificate)
    rig.defer(front.stop)
    expect(await burstInProcess(rig, `${scheme}://localhost:${front.port}`)).toEqual(exact)
  })

  test('names a certificate that is not trusted', async ({ rig }) => {
    const limiter = rig.limiter({ redis: `rediss://localhost:${tlsPorts.get(cluster.nodes[0])}`, ...five })
    expect((await limiter.health()).cause).toMatch(/self.signed certificate.*NODE_EXTRA_CA_CERTS/)
  })

  test('names a port that wants it, and one that does not', async ({ rig }) => {
    const urls = [
      `redis://127.0.0.1:${tlsPorts.get(cluster.nodes[0])}`,
      `rediss://localhost:${shards[0].port}`,
    ]
    const [wanted, unwanted] = await Promise.all(
      urls.map((redis) => rig.limiter({ redis, ...five }).health()),
    )
    expect(wanted.cause).toContain('use rediss://')
    expect(unwanted.cause).toContain('use redis://')
  })

  test('reaches a Cluster that announces addresses, while its certificate names a host', async ({ rig }) => {
    // From here on, the nodes send their clients to the TLS ports.
    for (const node of cluster.nodes)
      await node.call('CONFIG', 'SET', 'cluster-announce-port', tlsPorts.get(node))
    // Nodes ping each other, and so hear of the change, within half of this.
    for (const node of cluster.nodes) await node.call('CONFIG', 'SET', 'cluster-node-timeout', 3000)
    const announced = async (node) =>
      (await node.call('CLUSTER', 'SLOTS')).map(([, , [, port]]) => port).sort()
    for (const node of cluster.nodes)
      await expect.poll(() => announced(node), { timeout: 10_000 }).toEqual([...tlsPorts.values()].sort())

    const redis = `rediss://localhost:${tlsPorts.get(cluster.nodes[0])}`
    expect(await burstInProcess(rig, redis)).toEqual(exact)
    const file = fileURLToPath(new URL('../fixtures/five.yaml', import.meta.url))
    await command(rig, redis, 'policy', 'push', file)
    expect(await inspect(rig, redis)).toMatchObject([{ rule: 'five', remaining: 0 }])
  })
})

describe('a URL', () => {
  const connections = async (server) =>
    String(await server.call('CLIENT', 'LIST'))
      .trim()
      .split('\n').length - 1

  test('is one connection, however many limiters have it, until the last is closed', async ({ rig }) => {
    const server = await rig.redis()
    const spellings = [server.url, server.url.replace('redis', 'valkey'), `${server.url}\n`]
    const limiters = spellings.map((redis) => rig.limiter({ redis, ...five }))
    expect(await eightEach(...limiters)).toEqual(exact)
    await expect.poll(() => connections(server)).toBe(1)

    await Promise.all(limiters.slice(1).flatMap((limiter) => [limiter.close(), limiter.close()]))
    expect(await burst(limiters[0], 'ann', 6)).toEqual({ allowed: 5, degraded: 0 })
    await limiters[0].close()
    await expect.poll(() => connections(server)).toBe(0)
    expect(await burst(rig.limiter({ redis: server.url, ...five }), 'bob', 6)).toEqual({
      allowed: 5,
      degraded: 0,
    })
  })

  test('gives a new limiter a fresh try, while an older one waits to retry', async ({ rig }) => {
    const proxy = await rig.proxy(shards[0])
    const redis = proxy.url
    proxy.refuse()
    expect(await rig.limiter({ redis, ...five }).health()).toMatchObject({ ok: false })
    proxy.fix()
    expect(await eightEach(rig.limiter({ redis, ...five }))).toEqual(exact)
  })

  test('names a database that cannot be selected, and counts in no other', async ({ rig }) => {
    await shards[0].call('ACL', 'SETUSER', 'no-select', 'on', '>secret', '~*', '+@all', '-select')
    const causeOn = async (redis) => (await rig.limiter({ redis, ...five }).health()).cause
    expect(await causeOn(`${shards[0].url}/99`)).toContain('no such database')
    expect(await causeOn(`${enforcing.url}/1`)).toContain('no such database')
    expect(await causeOn(`redis://no-select:secret@127.0.0.1:${shards[0].port}/2`)).toContain('+select')
    expect(await shards[0].call('KEYS', `${rig.prefix}*`)).toEqual([])
  })

  test('of a Sentinel is named as the mistake', async ({ rig }) => {
    const sentinel = await rig.redis(['--sentinel'])
    expect((await rig.limiter({ redis: sentinel.url, ...five }).health()).cause).toContain('`sentinels`')
  })

  test('carries a user, an encoded password and a database', async ({ rig }) => {
    const password = 'p%s/s@w#o?r:d'
    await shards[0].call('ACL', 'SETUSER', 'app', 'on', `>${password}`, '~*', '+@all')
    const redis = `redis://app:${encodeURIComponent(password)}@127.0.0.1:${shards[0].port}/3`
    expect(await eightEach(rig.limiter({ redis, ...five }))).toEqual(exact)
    expect(await shards[0].call('INFO', 'keyspace')).toContain('db3:')
  })
})
