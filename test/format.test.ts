// Format 2, as docs/storage.md describes it. Releases have stored these very bytes: a change that fails here
// needs a new format number and a migration, never a new fixture.
import { readFileSync } from 'node:fs'
import { Redis } from 'ioredis'
import { beforeEach, expect, onTestFinished, test } from 'vitest'
import { createLimiter } from '../src/index.js'
import { fromRedis, publishPolicy } from '../src/policy.js'
import { TAGS, tagIndex } from '../src/stores/redis/keys.js'
import { startRedis } from './support/redis.js'
import { useStores } from './support/stores.js'

const world = useStores()
beforeEach(() => world.redis.flushall())

const fixture = JSON.parse(readFileSync('test/fixtures/format-2.json', 'utf8'))

/** Every counter in Redis: a string in hex, a sorted set as members in hex and scores. */
async function dump() {
  const stored = {}
  for (const key of (await world.redis.keys('*')).filter((name) => !/:reply:|\{top\}/.test(name)).sort()) {
    const isString = (await world.redis.type(key)) === 'string'
    const members = isString ? [] : await world.redis.zrangeBuffer(key, '0', '-1')
    stored[key] = isString
      ? (await world.redis.getBuffer(key)).toString('hex')
      : await Promise.all(
          members.map(async (member) => [
            member.toString('hex'),
            Number(await world.redis.zscore(key, member)),
          ]),
        )
  }
  return stored
}

test.each(fixture.counters)(
  '$title is written and read in format 2',
  async ({ options, requests, stored, remaining }) => {
    const writer = world.limiter('redis', { prefix: 'hg', ...options })
    for (const [ms, subject, cost] of requests) {
      world.at(ms)
      await writer.consume(subject, { cost })
    }
    expect(await dump()).toEqual(stored)

    await writer.close()
    await world.redis.flushall()
    for (const [key, value] of Object.entries(stored)) {
      if (typeof value === 'string') await world.redis.set(key, Buffer.from(value, 'hex'))
      else
        await world.redis.zadd(
          key,
          ...value.flatMap(([member, score]) => [score, Buffer.from(member, 'hex')]),
        )
    }
    const reader = world.limiter('redis', { prefix: 'hg', ...options })
    expect((await reader.peek(requests.at(-1)[1])).remaining).toBe(remaining)
  },
)

test('client keys keep their Cluster hash tags', () => {
  expect(TAGS).toEqual(fixture.tags)
  for (const [key, tag] of Object.entries(fixture.tagOf)) expect(TAGS[tagIndex(key)]).toBe(tag)
})

test('a policy is written and read as it always was', async () => {
  await publishPolicy(world.redis, JSON.parse(fixture.policy.document))
  expect(await world.redis.hgetall('hg:policy')).toEqual(fixture.policy)
  expect(
    (
      await world
        .limiter('redis', { prefix: 'hg', policy: fromRedis(), logger: { warn() {}, info() {} } })
        .peek('a')
    ).limit,
  ).toBe(7)
})

test("on Redis's own clock, every key expires, and a counter no later than it stops mattering", async () => {
  const server = await startRedis()
  const redis = new Redis(server.url)
  onTestFinished(() => {
    redis.disconnect()
    return server.stop()
  })
  for (const { options, requests } of fixture.counters) {
    const limiter = createLimiter({ redis, timeout: '10s', ...options })
    for (const [, subject, cost] of requests) await limiter.consume(subject, { cost })
    await limiter.top()
    await limiter.block('other', '1m')
    await limiter.close()
  }
  const keys = await redis.keys('*')
  const lives = await Promise.all(keys.map((key) => redis.pttl(key)))
  expect(lives.length).toBeGreaterThan(2 * fixture.counters.length)
  expect(lives).not.toContain(-1)
  // The catalog has to outlast the longest count.
  const others = lives.filter((_, i) => !/\{top\}(catalog|expiries)$/.test(keys[i]))
  expect(Math.max(...others)).toBeLessThanOrEqual(31 * 86_400_000)
  expect(Math.max(...lives)).toBeLessThanOrEqual(32 * 86_400_000)
})
