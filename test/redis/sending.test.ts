// When batches leave for Redis, and when their replies are handed on.
import { setImmediate } from 'node:timers/promises'
import { expect, vi } from 'vitest'
import { staggering } from '../../src/stores/redis/stagger.js'
import { clientNamed } from '../support/clients.js'
import { test } from '../support/rig.js'
import { interceptScripts } from '../support/scripts.js'

test('after many lone requests the next leaves at once, and a burst is still exact and batched', async ({
  rig,
}) => {
  const { redis } = rig.open(clientNamed('ioredis 6'), await rig.redis())
  const limiter = rig.limiter({ redis, limit: 60, window: '1h', timeout: '10s' })
  let sent = 0
  interceptScripts(redis, (call, send) => {
    if (call.keys.some((key) => key.includes('zoe'))) sent++
    return send(call)
  })
  async function leavesAtOnce() {
    const before = sent
    const decision = limiter.consume('zoe')
    const hasLeft = sent > before
    expect(await decision).toMatchObject({ allowed: true, degraded: false })
    return hasLeft
  }

  expect(await leavesAtOnce()).toBe(false)
  for (let i = 0; i < 38; i++) await leavesAtOnce()
  expect(await leavesAtOnce()).toBe(true)

  sent = 0
  const decisions = await Promise.all(Array.from({ length: 50 }, () => limiter.consume('zoe')))
  expect(decisions.map(({ allowed, remaining, degraded }) => [allowed, remaining, degraded])).toEqual(
    Array.from({ length: 50 }, (_, i) => [i < 20, Math.max(0, 19 - i), false]),
  )
  // The first alone, and the rest together.
  expect(sent).toBe(2)
})

test.for([
  ['nobody else asks', false, [8, 8]],
  ['other requests keep coming', true, [16]],
])('16 callers who ask again at once, while %s', async ([_, hasOthers, sizes], { rig }) => {
  const { redis } = rig.open(clientNamed('ioredis 6'), await rig.redis())
  const limiter = rig.limiter({ redis, limit: 1000, window: '1h', timeout: '10s' })
  const sent = []
  interceptScripts(redis, (call, send) => {
    sent.push(call.keys.filter((key) => key.includes('=caller')).length)
    return send(call)
  })
  async function round() {
    const decisions = await Promise.all(Array.from({ length: 16 }, (_, i) => limiter.consume(`caller ${i}`)))
    expect(decisions).toMatchObject(Array(16).fill({ allowed: true, degraded: false }))
  }

  // A few replies in a row, each of which leads straight to the next request.
  for (let i = 0; i < 8; i++) await limiter.consume('first')
  if (hasOthers) await setImmediate()
  await round()
  sent.length = 0
  await round()
  expect(sent).toEqual(sizes)
})

test.for([
  ['a follow-up', true, [32, 8]],
  ['any other batch', false, [40]],
])('40 requests that come while Redis has only %s to answer', async ([_, isFollowUp, sizes], { rig }) => {
  const { redis } = rig.open(clientNamed('ioredis 6'), await rig.redis())
  const limiter = rig.limiter({ redis, limit: 1000, window: '1h', timeout: '10s' })
  const burst = (count, name) =>
    Promise.all(Array.from({ length: count }, (_, i) => limiter.consume(`${name} ${i}`)))
  const sent = []
  const held = Promise.withResolvers()
  interceptScripts(redis, async (call, send) => {
    const callers = call.keys.filter((key) => key.includes('=caller')).length
    if (callers > 0) sent.push(callers)
    const reply = await send(call)
    if (call.keys.some((key) => key.endsWith('=held'))) await held.promise
    return reply
  })

  // A channel has room for more batches once it has had a backlog.
  await burst(1000, 'early')
  await setImmediate()
  await limiter.consume('first')
  if (!isFollowUp) await setImmediate()
  const inFlight = limiter.consume('held')
  await setImmediate()
  const decisions = await burst(40, 'caller')
  held.resolve()
  expect([...decisions, await inFlight]).toMatchObject(Array(41).fill({ allowed: true, degraded: false }))
  expect(sent).toEqual(sizes)
})

test('a stored reply expires within a minute, also after it has been written over', async ({ rig }) => {
  const { redis } = rig.open(clientNamed('ioredis 6'), await rig.redis())
  const limiter = rig.limiter({ redis, limit: 60, window: '1h', timeout: '10s' })
  for (const together of [1, 1, 5, 1, 5]) {
    const decisions = await Promise.all(Array.from({ length: together }, () => limiter.consume('zoe')))
    expect(decisions).toMatchObject(Array(together).fill({ degraded: false }))
    const [key, ...others] = await redis.keys('*:reply:*')
    expect(others).toEqual([])
    expect(await redis.pttl(key)).toSatisfy((leftMs) => leftMs > 20_000 && leftMs <= 60_000)
  }
})

test('replies that follow a large one wait until the client has written, and keep their order', async () => {
  const stagger = staggering()
  const events: string[] = []
  const receive = (name: string, bytes: number) => {
    const reply = Buffer.alloc(bytes)
    return Promise.resolve(reply)
      .then(stagger)
      .then((handedOn) => events.push(handedOn === reply ? name : 'another reply'))
  }

  await receive('small', 50)
  // As node-redis writes what the callers of the large reply ask next.
  const written = receive('large', 5000).then(() => setImmediate().then(() => events.push('written')))
  const held = [receive('second large', 5000), receive('second small', 50)]
  await setImmediate()
  await Promise.all([written, ...held, receive('a turn later', 50)])
  expect(events).toEqual(['small', 'large', 'written', 'second large', 'second small', 'a turn later'])

  const next = Buffer.alloc(50)
  expect(stagger(next)).toBe(next)
})

test('a frozen Redis times out also if `performance` was faked before the import, as Jest can', async ({
  rig,
}) => {
  const server = await rig.redis()
  vi.resetModules()
  vi.stubGlobal('performance', { now: () => 0 })
  await import('../../src/base/timers.js').finally(() => vi.unstubAllGlobals())
  const { createLimiter } = await import('../../src/index.js')
  const { redis } = rig.open(clientNamed('ioredis 6'), server)
  await redis.ping()
  const limiter = createLimiter({
    redis,
    name: 'api',
    limit: 5,
    window: '1h',
    timeout: '50ms',
    logger: rig.logger,
  })
  rig.defer(() => limiter.close())

  server.freeze()
  expect(await limiter.consume('zoe')).toMatchObject({ allowed: true, degraded: true })
})
