// Puts what release 0.1.0 stored into a Redis, and looks at what is there afterwards.
import { readFileSync } from 'node:fs'

export const recorded = JSON.parse(readFileSync('test/fixtures/release-0.1.json', 'utf8'))

export async function restore(redis, stored) {
  for (const [key, value] of Object.entries<string | [string, number][] | object>(stored)) {
    await redis.del(key)
    if (typeof value === 'string') await redis.set(key, Buffer.from(value, 'hex'))
    else if (!Array.isArray(value)) await redis.hset(key, value)
    else await redis.zadd(key, ...value.flatMap(([member, score]) => [score, Buffer.from(member, 'hex')]))
    if (!key.endsWith(':policy')) await redis.expire(key, 3600)
  }
}

/** Leaves the trace of an old server that last decided something `quietMs` ago, and returns its key. */
export async function oldServer(redis, prefix, quietMs = 0) {
  const key = `${prefix}:${redis.isCluster ? '{t3}' : ''}sent:AAAAAAAAAAAA:31`
  await redis.set(key, 'a reply', 'PX', 60_000 - quietMs)
  return key
}

export const nodesOf = (redis) => (redis.isCluster ? redis.nodes('master') : [redis])

export async function keysIn(redis) {
  return (await Promise.all(nodesOf(redis).map((node) => node.keys('*')))).flat()
}

/** Every name and value, as one text. */
export async function everythingIn(redis) {
  const read = { string: ['GET'], hash: ['HGETALL'], zset: ['ZRANGE', 0, -1], none: ['EXISTS'] }
  const contents = (await keysIn(redis)).map(async (key) => {
    const [command, ...args] = read[await redis.type(key)]
    return [key, await redis.call(command, key, ...args)]
  })
  return JSON.stringify(await Promise.all(contents))
}
