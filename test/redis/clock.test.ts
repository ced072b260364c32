// A lone request tells the time from its receipt's expiry. The server shares this machine's clock, so the test knows it too.
import { expect } from 'vitest'
import { clientNamed } from '../support/clients.js'
import { test } from '../support/rig.js'
import { interceptScripts } from '../support/scripts.js'

const THREE = {
  rules: Object.fromEntries(['a', 'b', 'c'].map((name) => [name, { limit: 1000, window: '1h' }])),
}

async function clockReadings(server) {
  const [, calls = 0] = /cmdstat_time:calls=(\d+)/.exec(await server.call('INFO', 'commandstats')) ?? []
  return Number(calls)
}

async function start(rig, policy = { limit: 1000, window: '1h' }) {
  const { redis } = rig.open(clientNamed('ioredis 6'), await rig.redis())
  const limiter = rig.limiter({ redis, ...policy, timeout: '1m' })
  let receipt
  interceptScripts(redis, (call, send) => {
    if (call.keys.some((key) => key.endsWith('=zoe'))) receipt = call.keys[1]
    return send(call)
  })
  let used = 0

  async function expectTrueTime() {
    const before = Date.now()
    const decision = await limiter.consume('zoe')
    const after = Date.now()
    expect(decision).toMatchObject({ allowed: true, remaining: 1000 - ++used, degraded: false })
    const decidedAt = (await redis.getBuffer(receipt)).readDoubleLE(8)
    expect(decidedAt).toBeGreaterThanOrEqual(before)
    expect(decidedAt).toBeLessThanOrEqual(after)
  }
  // The first requests overlap with the limiter's own first calls.
  for (let i = 0; i < 10; i++) await expectTrueTime()
  return { redis, receipt, expectTrueTime }
}

test.for([
  ['one rule', undefined],
  ['three rules', THREE],
  ['a rule with lockouts', { limit: 1000, window: '1h', blockFor: '1m' }],
])('lone requests under %s get the true time, and mostly without TIME', async ([, policy], { rig }) => {
  const { redis, expectTrueTime } = await start(rig, policy)
  await redis.config('RESETSTAT')
  for (let i = 0; i < 100; i++) await expectTrueTime()
  expect(await clockReadings(redis)).toBeLessThan(50)
})

test('one in sixteen reads the clock all the same, in case its keys are now on another server', async ({
  rig,
}) => {
  const { redis, expectTrueTime } = await start(rig)
  await redis.config('RESETSTAT')
  for (let i = 0; i < 64; i++) await expectTrueTime()
  expect(await clockReadings(redis)).toBeGreaterThanOrEqual(4)
})

test('on Cluster each reads the clock, since a slot can move to a node whose clock differs', async ({
  rig,
}) => {
  const { nodes } = await rig.cluster()
  const limiter = rig.limiter({ redis: nodes[0].url, limit: 1000, window: '1h', timeout: '1m' })
  await limiter.consume('zoe')
  await Promise.all(nodes.map((node) => node.call('CONFIG', 'RESETSTAT')))
  for (let i = 0; i < 30; i++)
    expect(await limiter.consume('zoe')).toMatchObject({ allowed: true, degraded: false })
  expect(Math.max(...(await Promise.all(nodes.map(clockReadings))))).toBeGreaterThanOrEqual(30)
})

const moved = (ms) => async (redis, key) => redis.pexpire(key, (await redis.pttl(key)) + ms)

test.for([
  ['expires 5 s later, as after a slow copy', moved(5000)],
  ['expires 5 s sooner', moved(-5000)],
  ['expires half a minute later', moved(30_000)],
  ['has lost its expiry', (redis, key) => redis.persist(key)],
  ['is gone', (redis, key) => redis.del(key)],
  ['is empty', (redis, key) => redis.set(key, '', 'PX', 60_000)],
  ['is damaged', (redis, key) => redis.set(key, Buffer.alloc(16, 255), 'KEEPTTL')],
  ['is of another type', (redis, key) => redis.multi().del(key).lpush(key, 'x').exec()],
])('the time is true although the receipt %s', async ([, change], { rig }) => {
  const { redis, receipt, expectTrueTime } = await start(rig)
  await change(redis, receipt)
  await expectTrueTime()
  await expectTrueTime()
})
