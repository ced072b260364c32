import { createHash } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect } from 'vitest'
import { algorithms } from '../../src/core/algorithms/index.js'
import { type RedisServer, startRedis } from '../support/redis.js'
import { burst, tally, test } from '../support/rig.js'

let server: RedisServer
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

// The queue shares its state with the buckets, and would deny these bursts for their wait.
const unqueued = Object.keys(algorithms).filter((name) => name !== 'leaky-bucket')

const overwrite = (bytes) => async (key) => {
  const length = (await server.call('TYPE', key)) === 'string' ? await server.call('STRLEN', key) : 8
  await server.call('SET', key, bytes(length), 'KEEPTTL')
}

const replaceWith =
  (command, ...args) =>
  async (key) => {
    await server.call('DEL', key)
    await server.call(command, key, ...args)
  }

const damages = [
  ['a hash', replaceWith('HSET', 'field', 'value')],
  ['a sorted set of strangers', replaceWith('ZADD', 1, 'stranger', 9e15, 'another')],
  ['an empty string', replaceWith('SET', '')],
  ['a number', replaceWith('SET', '3')],
  ['text of the right length', overwrite((length) => 'x'.repeat(length))],
  ['0xff bytes of the right length', overwrite((length) => Buffer.alloc(length, 0xff))],
  [
    'noise of the right length',
    overwrite((outputLength) => createHash('shake128', { outputLength }).digest()),
  ],
  [
    'cut short',
    (key) =>
      server.call(
        'EVAL',
        "local v = redis.pcall('GET', KEYS[1]) if type(v) == 'string' then redis.call('SET', KEYS[1], v:sub(1, -2), 'KEEPTTL') end",
        1,
        key,
      ),
  ],
]

describe.for(unqueued)('%s', (algorithm) => {
  const limiterFor = (rig) =>
    rig.limiter({ redis: server.url, algorithm, limit: 5, window: '366d', timeout: '2s' })
  const keysOf = (rig) => server.call('KEYS', `${rig.prefix}:*victim*`)

  async function expectExpiring(rig) {
    const keys = await keysOf(rig)
    expect(keys).not.toEqual([])
    for (const key of keys) expect(await server.call('PTTL', key)).toBeGreaterThan(0)
  }

  test.for(damages)(
    'a key that has become %s heals, and its batch is unaffected',
    async ([, damage], { rig }) => {
      const limiter = limiterFor(rig)
      await Promise.all([limiter.consume('victim'), limiter.consume('bystander')])
      for (const key of await keysOf(rig)) await damage(key)

      const batch = await Promise.all(['bystander', 'victim', 'bystander'].map((who) => limiter.consume(who)))
      expect(tally(batch)).toEqual({ allowed: 3, degraded: 0 })
      expect(batch.map(({ remaining }) => remaining)).toEqual([3, 4, 2])
      expect(await burst(limiter, 'victim', 6)).toEqual({ allowed: 4, degraded: 0 })
      await expectExpiring(rig)
    },
  )

  test.for([
    ['allowed', 1],
    ['denied', 5],
  ])('a key without expiry gets one from a request that is %s', async ([outcome, used], { rig }) => {
    await burst(limiterFor(rig), 'victim', used)
    for (const key of await keysOf(rig)) await server.call('PERSIST', key)
    expect(await limiterFor(rig).consume('victim')).toMatchObject({
      allowed: outcome === 'allowed',
      degraded: false,
    })
    await expectExpiring(rig)
  })
})

test.for(['rolling-window', 'token-bucket'])(
  'a long state of a %s that is cut anywhere after its head starts again from nothing',
  async (algorithm, { rig }) => {
    const limiter = rig.limiter({ redis: server.url, algorithm, limit: 5, window: '366d', timeout: '2s' })
    for (const length of [13, 20, 27]) {
      const victim = `victim-${length}`
      await limiter.consume(victim)
      await sleep(3)
      await limiter.consume(victim)
      const [key] = await server.call('KEYS', `${rig.prefix}:*${victim}`)
      expect(await server.call('STRLEN', key)).toBeGreaterThan(length)
      const cut = "redis.call('SET', KEYS[1], redis.call('GETRANGE', KEYS[1], 0, ARGV[1] - 1), 'KEEPTTL')"
      await server.call('EVAL', cut, 1, key, length)
      expect(await burst(limiter, victim, 6)).toEqual({ allowed: 5, degraded: 0 })
    }
  },
)
