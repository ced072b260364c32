// What release 0.1.0 really stored opens under today's code. record.js wrote the data, and that release's answers.
import { once } from 'node:events'
import express from 'express'
import Fastify from 'fastify'
import { Cluster, Redis } from 'ioredis'
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, vi } from 'vitest'
import expressRateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'
import { fromRedis } from '../../src/policy.js'
import { listen, remaining } from '../support/apps.js'
import { clientNamed } from '../support/clients.js'
import { runCommand } from '../support/command.js'
import { startCluster, startRedis } from '../support/redis.js'
import { burst, charged, test } from '../support/rig.js'
import { until } from '../support/until.js'
import { everythingIn, keysIn, nodesOf, oldServer, recorded, restore } from './restore.js'
import * as scenarios from './scenarios.js'

const { API_KEY, BANNED_KEY, answersTo, callsOf, policy } = scenarios
const [ann, mallory, customer, banned] = ['ann', 'mallory', API_KEY, BANNED_KEY].map((key) => ({ key }))

const servers = {}
beforeAll(async () => {
  ;[servers.single, servers.cluster] = await Promise.all([startRedis(), startCluster()])
})
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())))
afterEach(() => vi.restoreAllMocks())

async function connect(topology) {
  const { host, port } = servers[topology].nodes?.[0] ?? servers[topology]
  const client = topology === 'cluster' ? new Cluster([{ host, port }]) : new Redis({ host, port })
  await once(client, 'ready')
  return client
}

describe.each(['single', 'cluster'])('%s', (topology) => {
  const { counters, app, pairs, http } = recorded[topology]
  let redis, clock
  beforeAll(async () => {
    redis = await connect(topology)
    clock = scenarios.clockOn(redis)
  })
  afterAll(() => redis.disconnect())
  beforeEach(async () => {
    clock.at(0)
    await Promise.all(nodesOf(redis).map((node) => node.flushall()))
  })

  const server = (rig, options = policy) => rig.limiter({ redis, prefix: 'app', timeout: '10s', ...options })
  const hasNoSecret = async () => !/demo_live_\w{10}/.test(await everythingIn(redis))

  describe.each(Object.entries(scenarios.counters))('%s', (title, counter) => {
    const { stored, answers } = counters[title]
    async function upgraded(rig) {
      await restore(redis, stored)
      clock.at(scenarios.UPGRADE_MS)
      vi.spyOn(performance, 'now').mockImplementation(() => clock.ms)
      return server(rig, { prefix: 'hg', ...counter.options })
    }

    test('answers as the old release would have, from the first request', async ({ rig }) => {
      await oldServer(redis, 'hg')
      expect(await answersTo(callsOf(counter, true), await upgraded(rig), clock)).toEqual(answers)
    })

    test('and for clients who return only after the sweep', async ({ rig }) => {
      const limiter = await upgraded(rig)
      await limiter.peek({ ...counter.subjects[0], user: 'somebody else' })
      // Only the client can tell the parts of a combined key that was too long.
      const isLeft = (key) => key in stored && !(title === 'combined keys' && key.includes('#'))
      await until(async () => !(await keysIn(redis)).some(isLeft))
      expect(await answersTo(callsOf(counter, true), limiter, clock)).toEqual(answers)
    })
  })

  describe('an app', () => {
    beforeEach(() => restore(redis, app.stored))

    test('keeps its published policy, its quotas and its bans', async ({ rig }) => {
      const limiter = server(rig, { policy: fromRedis() })
      const decisions = await Promise.all(
        [ann, customer, mallory, banned].map((each) => limiter.consume(each)),
      )
      expect(decisions).toMatchObject([
        { remaining: 59 },
        { remaining: 59 },
        { reason: 'blocked', retryAfterMs: 30 * 86_400_000 },
        { reason: 'blocked', retryAfterMs: 30 * 86_400_000 },
      ])
    })

    describe.each([
      ['window', { window: '12h' }],
      ['algorithm', { window: '1d', algorithm: 'gcra' }],
    ])('whose rule gets another %s in the same deploy', (_, change) => {
      const changed = { rules: { quota: { ...policy.rules.quota, ...change } } }

      test('keeps its bans from the first request, until a reset', async ({ rig }) => {
        await oldServer(redis, 'app')
        const limiter = server(rig, changed)
        const ban = { reason: 'blocked', retryAfterMs: 30 * 86_400_000 }
        const decisions = await Promise.all([mallory, banned, ann].map((each) => limiter.consume(each)))
        expect(decisions).toMatchObject([ban, ban, { remaining: 99, degraded: false }])
        await limiter.reset(banned)
        expect(await server(rig, changed).consume(banned)).toMatchObject({ remaining: 99, degraded: false })
        expect(await server(rig, changed).blocked()).toMatchObject([{ key: 'mallory' }])
      })

      test('has the bans of clients who have not returned moved for it', async ({ rig }) => {
        const limiter = server(rig, changed)
        await limiter.peek(ann)
        await until(async () => (await keysIn(redis)).some((key) => key.endsWith('format-1')))
        expect((await keysIn(redis)).filter((key) => key.includes('!'))).toHaveLength(2)
        expect(await hasNoSecret()).toBe(true)
        expect(await limiter.consume(banned)).toMatchObject({ reason: 'blocked' })
      })
    })

    test('gives no ban to a rule of another name', async ({ rig }) => {
      const limiter = server(rig, { rules: { other: policy.rules.quota } })
      expect(await limiter.consume(mallory)).toMatchObject({ allowed: true, degraded: false })
    })

    test('tells a server that has already decided without locks of an old ban', async ({ rig }) => {
      await oldServer(redis, 'app')
      const limiter = server(rig)
      for (let i = 0; i < 100; i++) await limiter.consume({ key: `client ${i}` })
      expect(await limiter.consume(banned)).toMatchObject({ reason: 'blocked' })
    })

    test('counts the old usage once, with servers racing each other and their sweeps', async ({ rig }) => {
      const clients = await Promise.all([0, 1, 2, 3].map(() => connect(topology)))
      const racers = clients.map((client) => {
        rig.defer(() => client.disconnect())
        scenarios.clockOn(client)
        return server(rig, { ...policy, redis: client })
      })
      let allowed = 0
      const race = async (limiter) => {
        for (let round = 0; round < 10; round++) {
          const outcome = await burst(limiter, customer, 3)
          expect(outcome.degraded).toBe(0)
          allowed += outcome.allowed
        }
      }
      await Promise.all(racers.map(race))
      expect(allowed).toBe(60)
      await until(hasNoSecret)
      expect(await server(rig).usage(customer)).toMatchObject([{ used: 100 }])
    })

    test('reset clears an old count and an old ban for good', async ({ rig }) => {
      await oldServer(redis, 'app')
      for (const subject of [customer, banned]) await server(rig).reset(subject)
      for (const subject of [customer, banned]) {
        expect(await server(rig).consume(subject)).toMatchObject({ allowed: true, remaining: 99 })
      }
    })

    test('block shortens no old ban, and keeps the old count', async ({ rig }) => {
      const limiter = server(rig)
      await Promise.all([limiter.block(banned, '1m'), limiter.block(customer, '1m')])
      clock.at(60_000)
      expect(await limiter.peek(banned)).toMatchObject({ reason: 'blocked' })
      expect(await charged(limiter, customer)).toBe(40)
    })

    test('blocked and resetAll find clients who have not returned', async ({ rig }) => {
      await oldServer(redis, 'app')
      const limiter = server(rig)
      const keys = (await limiter.blocked()).map(({ key }) => key).sort()
      expect(keys).toEqual([expect.stringMatching(/^demo…0zyx#/), 'mallory'])
      expect(await server(rig).resetAll()).toEqual({ count: 4 })
      for (const subject of [customer, banned]) expect(await charged(limiter, subject)).toBe(0)
    })

    test('the command reads and resets before any server has', async ({ rig }) => {
      const { url } = servers[topology].nodes?.[0] ?? servers[topology]
      const headgate = async (...args) =>
        JSON.parse((await runCommand([...args, '--prefix', 'app', '--json'], { redis: url })).stdout)
      const [inspected] = await Promise.all([headgate('inspect', API_KEY), headgate('reset', BANNED_KEY)])
      expect(inspected).toMatchObject([{ rule: 'quota', remaining: 60 }])
      expect(await server(rig).consume(banned)).toMatchObject({ allowed: true, degraded: false })
    })

    test("loses every value in the clear, and neither its counts nor another service's", async ({ rig }) => {
      expect(await hasNoSecret()).toBe(false)
      const limiter = server(rig)
      await limiter.peek(ann)
      await until(hasNoSecret)
      expect(await charged(limiter, customer)).toBe(40)
      expect(await limiter.consume(banned)).toMatchObject({ reason: 'blocked' })
      expect(await charged(server(rig, scenarios.otherService), customer)).toBe(7)
      for (const key of await keysIn(redis))
        if (key !== 'app:policy') expect(await redis.pttl(key)).not.toBe(-1)
    })

    test('beside old servers, leaves their keys alone and follows their charges and bans', async ({
      rig,
    }) => {
      const trace = await oldServer(redis, 'app')
      const limiter = server(rig)
      expect(await limiter.consume(customer, { cost: 5 })).toMatchObject({ remaining: 55 })
      expect(await limiter.consume(ann)).toMatchObject({ allowed: true })
      await until(async () => (await keysIn(redis)).some((key) => key.endsWith('format-1-turn')))
      expect(await keysIn(redis)).toEqual(expect.arrayContaining(Object.keys(app.stored)))

      await restore(redis, app.later)
      expect(await charged(limiter, customer)).toBe(55)
      expect(await limiter.consume(ann)).toMatchObject({ reason: 'blocked' })
      await redis.del(trace)
      await until(hasNoSecret)
      expect(await charged(server(rig), customer)).toBe(55)
    })
  })

  test.for(
    topology === 'single' ? ['a URL', 'node-redis'] : ['the URL of a Cluster node', 'node-redis Cluster'],
  )('opens through %s', async (name, { rig }) => {
    await restore(redis, app.stored)
    const limiter = server(rig, { ...policy, redis: rig.open(clientNamed(name), servers[topology]).redis })
    expect(await limiter.consume(customer)).toMatchObject({ remaining: 59, degraded: false })
    await until(hasNoSecret)
  })

  describe('a combined key that was too long to be stored in parts', () => {
    const [atAcme, atInitech] = ['acme', 'initech'].map((tenant) => ({ user: scenarios.LONG_KEY, tenant }))
    const pairServer = (rig) => server(rig, { prefix: 'pair', ...scenarios.pairRule })
    beforeEach(() => restore(redis, pairs))

    test('is listed by its digest until its client returns', async ({ rig }) => {
      const limiter = pairServer(rig)
      const [entry, ...others] = await limiter.blocked()
      expect([entry.key, others]).toEqual([expect.stringMatching(/^#[\w-]{22}$/), []])
      expect(entry.blockedMs / 86_400_000).toBeCloseTo(30)
      // The old key goes once it is known that no old server needs it.
      await until(async () => {
        expect(await limiter.consume(atAcme)).toMatchObject({ reason: 'blocked' })
        return (await limiter.blocked()).length === 1
      })
      expect(await limiter.blocked()).toMatchObject([{ key: expect.stringMatching(/^demo…tttt#.+\|acme$/) }])
    })

    test('is cleared by resetAll', async ({ rig }) => {
      expect(await pairServer(rig).resetAll()).toEqual({ count: 2 })
      for (const subject of [atAcme, atInitech]) expect(await charged(pairServer(rig), subject)).toBe(0)
    })
  })

  test.for([
    ['express', (where) => scenarios.expressApp(express, expressRateLimit, where)],
    ['fastify', (where) => scenarios.fastifyApp(Fastify, fastifyRateLimit, where)],
  ])('equal unnamed limiters in a %s app each keep their own counts', async ([framework, build]) => {
    await restore(redis, http[framework])
    const client = await listen(build({ redis, timeout: '10s' }))
    const paths = scenarios.PATHS[framework]
    const left = []
    for (const path of paths) left.push(remaining(await client.send(`GET ${path}`)))
    expect(left).toEqual(paths.map((_, i) => 8 - i))
  })
})
