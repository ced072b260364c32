// Both stores on one fake clock. For Redis, the real script runs on a real server that is told the time.

import { hash } from 'node:crypto'
import { Redis } from 'ioredis'
import { afterAll, afterEach, beforeAll, beforeEach, expect, vi } from 'vitest'
import { createLimiter } from '../../src/index.js'
import { startRedis } from './redis.js'
import { interceptScripts } from './scripts.js'

/** A whole hour, and the first of a month. */
export const START = Date.UTC(2031, 0, 1)

const TOLD_THE_TIME = `
local real, toldMs = redis.call, tonumber(ARGV[#ARGV])
local inAnHour = string.format('%.0f', (real('TIME')[1] + 3600) * 1000)
-- The expiries that the script asked for are kept in another database, to check writes in place against.
-- A Cluster has no other database, so there they go unchecked.
local function asked(command, ...)
  if KEYS[1]:find('{') then return math.huge end
  real('SELECT', 1)
  local reply = real(command, 'expiries', ...)
  real('SELECT', 0)
  return reply
end
local redis = { call = function(command, key, ...)
  if command == 'TIME' then return { math.floor(toldMs / 1000), toldMs % 1000 * 1000 } end
  if command == 'PTTL' and key:find('reply:') then return asked('HGET', key) - toldMs end
  if command == 'SET' then
    asked('HSET', key, (select(3, ...)))
    return real(command, key, (...), 'PXAT', inAnHour)
  end
  if command == 'SETRANGE' and not key:find('reply:') and struct.unpack('>xI6', (select(2, ...))) > tonumber(asked('HGET', key)) then
    error(key .. ' would expire early')
  end
  if command == 'PEXPIREAT' then return real(command, key, inAnHour) end
  return real(command, key, ...)
end }
`

/** Makes every decision that goes through this client run at `world.now`. */
export function tellTheTime(client, world) {
  const shas = new Map()
  interceptScripts(client, (call, send) => {
    if (!/[:}]reply:/.test(call.keys[1])) return send(call)
    const args = [...call.args, world.now]
    if (call.name === 'evalsha') return send({ ...call, script: shas.get(call.script), args })
    shas.set(hash('sha1', call.script), hash('sha1', TOLD_THE_TIME + call.script))
    return send({ ...call, script: TOLD_THE_TIME + call.script, args })
  })
}

export const STORES = ['memory', 'redis']

/**
 * Call once in a test file. Every decision of its limiters is checked not to be degraded, and no script may fail:
 * that would pass for a damaged value, and a more careful script would hide the fault.
 */
export function useStores() {
  let server, client, limiters, degraded, failures
  let prefixes = 0
  let elapsed = 0
  const world = {
    now: START,
    get redis() {
      return client
    },
    advance(ms) {
      world.now += ms
      // A process's own stopwatch never steps back.
      elapsed += ms >= 0 ? ms : 2000
    },
    /** Moves to `ms` after the start. */
    at: (ms) => world.advance(START + ms - world.now),
    limiter(store, options) {
      const where =
        store === 'redis'
          ? { redis: client, prefix: `t${prefixes++}`, timeout: '10s' }
          : { clock: () => world.now }
      const limiter = createLimiter({ ...where, ...options })
      limiter.on('degraded', (cause) => degraded.push(cause))
      limiters.push(limiter)
      return limiter
    },
  }

  beforeAll(async () => {
    server = await startRedis()
    client = new Redis(server.url)
    await client.ping()
    tellTheTime(client, world)
    interceptScripts(client, (call, send) =>
      send(call).catch((error) => {
        if (!error.message.startsWith('NOSCRIPT')) failures.push(error.message)
        throw error
      }),
    )
  })
  beforeEach(() => {
    limiters = []
    degraded = []
    failures = []
    world.now = START
    vi.spyOn(performance, 'now').mockImplementation(() => elapsed)
  })
  afterEach(async () => {
    await Promise.all(limiters.map((limiter) => limiter.close()))
    vi.restoreAllMocks()
    expect(degraded).toEqual([])
    expect(failures).toEqual([])
  })
  afterAll(async () => {
    client.disconnect()
    await server.stop()
  })
  return world
}

/** Makes `count` requests at once, and tells how many passed. */
export async function passes(limiter, count, subject = 'a', options = undefined) {
  const decisions = await Promise.all(Array.from({ length: count }, () => limiter.consume(subject, options)))
  return decisions.filter((decision) => decision.allowed).length
}

/** Each algorithm that limits a rate. `gcra` is another name for `token-bucket`. */
export const RATE_ALGORITHMS = [
  'rolling-window',
  'fixed-window',
  'sliding-log',
  'sliding-counter',
  'token-bucket',
  'leaky-bucket',
]
