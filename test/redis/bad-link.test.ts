// A Redis that is reached, but slowly, with replies out of step, or only for a while.

import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { clientNamed } from '../support/clients.js'
import { type RedisServer, startRedis } from '../support/redis.js'
import { burst, charged, test } from '../support/rig.js'
import { interceptScripts } from '../support/scripts.js'

let server: RedisServer
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

/** A connected client, each of whose commands is handed to `intercept` as a function that sends it. */
async function interceptedClient(rig, intercept) {
  const client = rig.open(clientNamed('ioredis 6'), server).redis
  await once(client, 'ready')
  const send = client.sendCommand.bind(client)
  client.sendCommand = (command) => intercept(() => send(command))
  return client
}

test('a Redis that keeps answering, behind a queue longer than the timeout, decides everything once', async ({
  rig,
}) => {
  let queue = Promise.resolve()
  let commands = 0
  const redis = await interceptedClient(rig, (send) => {
    if (++commands > 200) return Promise.reject(new Error('the same batches keep coming too late'))
    queue = queue.then(() => sleep(15))
    return queue.then(send)
  })
  const limiter = rig.limiter({ redis, limit: 5000, window: '1h', timeout: '100ms' })
  await limiter.peek('ann')
  expect(await burst(limiter, 'ann', 2000)).toEqual({ allowed: 2000, degraded: 0 })
  expect(await charged(limiter, 'ann')).toBe(2000)
})

test('a batch that reaches Redis twice is charged once', async ({ rig }) => {
  const redis = rig.open(clientNamed('ioredis 6'), server).redis
  interceptScripts(redis, (call, send) => send(call).then(() => send(call)))
  const limiter = rig.limiter({ redis, limit: 10, window: '1h', timeout: '5s' })
  expect(await burst(limiter, 'ann', 3)).toEqual({ allowed: 3, degraded: 0 })
  expect(await charged(limiter, 'ann')).toBe(3)
})

describe.for([
  ['', []],
  [' without GETRANGE', ['--user', 'default', 'on', 'nopass', '~*', '+@all', '-getrange']],
])('a large batch that reaches Redis twice%s', ([, args]) => {
  test.for([63, 64, 127, 128, 129])('is charged once, and answers each of %i', async (count, { rig }) => {
    const redis = rig.open(clientNamed('ioredis 6'), await rig.redis(args)).redis
    interceptScripts(redis, (call, send) => send(call).then(() => send(call)))
    const limiter = rig.limiter({ redis, limit: 1000, window: '1h', timeout: '5s' })
    // While nothing is in flight, the first 32 leave by themselves.
    const costs = Array.from({ length: 32 + count }, (_, i) => i + 1)
    for (const round of [1, 2]) {
      const decisions = await Promise.all(costs.map((cost) => limiter.consume(`user-${cost}`, { cost })))
      expect(decisions).toMatchObject(
        costs.map((cost) => ({ allowed: true, degraded: false, remaining: 1000 - round * cost })),
      )
    }
  })
})

test.for([1, 3])('a reply to an earlier command of %i requests is refused', async (count, { rig }) => {
  let previousReply
  let outOfStep = false
  const redis = await interceptedClient(rig, async (send) => {
    const reply = await send()
    if (!outOfStep) previousReply = reply
    return previousReply
  })
  const limiter = rig.limiter({ redis, limit: 10, window: '1h', timeout: '5s', onStoreError: 'closed' })
  await limiter.consume('mallory', { cost: 10 })
  expect(await burst(limiter, 'ann', count)).toEqual({ allowed: count, degraded: 0 })
  outOfStep = true
  expect(await burst(limiter, 'mallory', count)).toEqual({ allowed: 0, degraded: count })
})

describe.concurrent('a lockout that this process has seen holds when Redis goes down', () => {
  const guard = { name: 'login', limit: 5, window: '1m', blockFor: '15m', timeout: '2s' }

  test.for([
    ['set by another process', (other) => other.block('mallory', '15m')],
    ['earned through another process', (other) => burst(other, 'mallory', 6)],
  ])('%s', async ([, lockOut], { rig }) => {
    const proxy = await rig.proxy(server)
    const limiter = rig.limiter({ ...guard, redis: proxy.url })
    await lockOut(rig.limiter({ ...guard, redis: server.url }))
    expect(await limiter.consume('mallory')).toMatchObject({ reason: 'blocked', degraded: false })

    proxy.swallow()
    proxy.cut()
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, degraded: true })
    // Another cost, so that the remembered denial does not answer.
    const decision = await limiter.consume('mallory', { cost: 2 })
    expect(decision).toMatchObject({ allowed: false, reason: 'blocked', degraded: true })
    expect(decision.retryAfterMs).toBeGreaterThan(14 * 60_000)
    expect(decision.retryAfterMs).toBeLessThanOrEqual(15 * 60_000)
  })
})

describe('a proxy that hangs up on a script that is sent whole', () => {
  async function limiterBehind(rig, hangsUpOn) {
    const own = await rig.redis()
    const redis = rig.open(clientNamed('ioredis 6'), own).redis
    const limiter = rig.limiter({ redis, limit: 5, window: '1h', timeout: '200ms' })
    expect(await limiter.health()).toEqual({ ok: true })
    interceptScripts(redis, (call, send) =>
      call.name === 'eval' && call.keys[1]?.includes('reply:') && hangsUpOn(call.script)
        ? Promise.reject(new Error('Connection is closed.'))
        : send(call),
    )
    return limiter
  }

  test('gets it with another length, as Twemproxy needs', async ({ rig }) => {
    let badLength
    const limiter = await limiterBehind(rig, (script) => {
      badLength ??= script.length
      return script.length === badLength
    })
    expect(await burst(limiter, 'ann', 6)).toEqual({ allowed: 5, degraded: 0 })
  })

  test('is an outage if it always does, and keeps nobody waiting', async ({ rig }) => {
    const limiter = await limiterBehind(rig, () => true)
    expect(await burst(limiter, 'ann', 6)).toEqual({ allowed: 6, degraded: 6 })
  })
})
