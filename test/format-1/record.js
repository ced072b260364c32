// Wrote test/fixtures/release-0.1.json, with a built checkout of that release. Run it again only to add a scenario.
//   node test/format-1/record.js <its dist folder> <port of a Redis> <port of a Cluster of one node>
// Both servers are emptied.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import express from 'express'
import Fastify from 'fastify'
import { Cluster, Redis } from 'ioredis'
import * as scenarios from './scenarios.js'

const { API_KEY, BANNED_KEY, answersTo, callsOf } = scenarios
const [dist, ...ports] = process.argv.slice(2)
if (ports.length !== 2)
  throw new Error('Pass the dist folder, and the ports of two servers that may be emptied.')
const load = (entry) => import(pathToFileURL(`${dist}/esm/${entry}.js`))
const { createLimiter } = await load('index')
const host = '127.0.0.1'

/** Empties the server. A string is given in hex, a sorted set as members in hex and scores, a hash as it is. */
async function dump(node, { keep = false } = {}) {
  const stored = {}
  for (const key of (await node.keys('*')).sort()) {
    const type = await node.type(key)
    if (key.includes('sent:')) continue
    if (type === 'string') stored[key] = (await node.getBuffer(key)).toString('hex')
    else if (type === 'hash') stored[key] = await node.hgetall(key)
    else {
      const flat = await node.callBuffer('ZRANGE', key, 0, -1, 'WITHSCORES')
      stored[key] = flat.flatMap((member, i) =>
        i % 2 ? [] : [[member.toString('hex'), Number(flat[i + 1])]],
      )
    }
  }
  if (!keep) await node.flushall()
  return stored
}

async function recordCounter(counter, where, node, clock) {
  const limiter = createLimiter({ ...where, ...counter.options })
  await answersTo(callsOf(counter, false), limiter, clock)
  const stored = await dump(node, { keep: true })
  const answers = await answersTo(callsOf(counter, true), limiter, clock)
  await limiter.close()
  await node.flushall()
  return { stored, answers }
}

async function recordApp(where, node) {
  await (await load('policy')).publishPolicy(where.redis, scenarios.policy, { prefix: 'app' })
  const limiter = createLimiter({ ...where, prefix: 'app', ...scenarios.policy })
  const other = createLimiter({ ...where, prefix: 'app', ...scenarios.otherService })
  for (const key of ['ann', API_KEY]) await limiter.consume({ key }, { cost: 40 })
  for (const key of ['mallory', BANNED_KEY]) await limiter.block({ key }, '30d')
  await other.consume({ key: API_KEY }, { cost: 7 })
  await limiter.consume({ key: BANNED_KEY })
  await limiter.top()
  const stored = await dump(node, { keep: true })

  // As an old server that goes on beside new ones.
  await limiter.consume({ key: API_KEY }, { cost: 10 })
  await limiter.block({ key: 'ann' }, '30d')
  await Promise.all([limiter.close(), other.close()])
  return { stored, later: await dump(node) }
}

async function recordPairs(where, node) {
  const limiter = createLimiter({ ...where, prefix: 'pair', ...scenarios.pairRule })
  await limiter.block({ user: scenarios.LONG_KEY, tenant: 'acme' }, '30d')
  await limiter.consume({ user: scenarios.LONG_KEY, tenant: 'initech' }, { cost: 3 })
  await limiter.close()
  return dump(node)
}

async function recordHttp(where, node) {
  const expressApp = scenarios.expressApp(express, (await load('express')).rateLimit, where)
  const server = expressApp.listen(0, host)
  await once(server, 'listening')
  const fastifyApp = scenarios.fastifyApp(Fastify, (await load('fastify')).rateLimit, where)
  const origins = {
    express: `http://${host}:${server.address().port}`,
    fastify: await fastifyApp.listen({ host, port: 0 }),
  }
  const stored = {}
  for (const [framework, paths] of Object.entries(scenarios.PATHS)) {
    for (const [i, path] of paths.entries())
      for (let n = 0; n <= i; n++) await fetch(origins[framework] + path)
    stored[framework] = await dump(node)
  }
  return stored
}

const fixture = {}
for (const [topology, port] of Object.entries({ single: ports[0], cluster: ports[1] })) {
  const node = new Redis({ host, port, protocol: 2 })
  const redis = topology === 'single' ? new Redis({ host, port }) : new Cluster([{ host, port }])
  await once(redis, 'ready')
  await node.flushall()
  const clock = scenarios.clockOn(redis)
  performance.now = () => clock.ms
  const where = { redis, timeout: '10s' }
  const counters = {}
  for (const [title, counter] of Object.entries(scenarios.counters)) {
    counters[title] = await recordCounter(counter, where, node, clock)
  }
  clock.at(0)
  const app = await recordApp(where, node)
  fixture[topology] = {
    counters,
    app,
    pairs: await recordPairs(where, node),
    http: await recordHttp(where, node),
  }
  if (topology === 'cluster') continue
  await (await load('policy')).publishPolicy(redis, scenarios.policyWithTypos, { prefix: 'typos' })
  fixture.typos = await dump(node)
}
// Lists stay on one line.
const json = JSON.stringify(
  fixture,
  (_, value) => (Array.isArray(value) ? `@${JSON.stringify(value)}` : value),
  1,
)
const unquoted = json.replace(/"@\[.*\]"/g, (list) => JSON.parse(list).slice(1))
writeFileSync(new URL('../fixtures/release-0.1.json', import.meta.url), `${unquoted}\n`)
process.exit()
