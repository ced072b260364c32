import { describe, expect, test } from 'vitest'
import { algorithms } from '../src/core/algorithms/index.js'
import { passes, STORES, useStores } from './support/stores.js'

const MINUTE = 60_000
const HOUR = 60 * MINUTE
const DAY = 24 * HOUR
const world = useStores()
const alice = { account: 'alice', ip: '192.0.2.1' }
const blocked = (retryAfterMs) => ({ allowed: false, reason: 'blocked', remaining: 0, retryAfterMs })

describe.each(STORES)('on %s', (store) => {
  describe('a guard that counts failures', () => {
    const guard = (options = {}) =>
      world.limiter(store, {
        by: ['account', 'ip'],
        limit: 5,
        window: '1h',
        count: 'failures',
        blockFor: '15m',
        ...options,
      })

    /** Fails five times, and tells how long the lockout is. */
    async function lockOut(limiter) {
      expect(await passes(limiter, 5, alice)).toBe(5)
      return (await limiter.peek(alice)).retryAfterMs
    }

    test.each(['rolling-window', 'fixed-window', 'sliding-log', 'sliding-counter', 'token-bucket', 'gcra'])(
      'with %s, locks for 15 minutes from the fifth failure, and then counts afresh',
      async (algorithm) => {
        const limiter = guard({ algorithm })
        for (let minute = 0; minute < 5; minute++) {
          world.at(minute * MINUTE)
          expect(await limiter.consume(alice)).toMatchObject({ allowed: true, remaining: 4 - minute })
        }
        world.at(10 * MINUTE)
        expect(await limiter.consume(alice)).toMatchObject(blocked(9 * MINUTE))
        world.at(19 * MINUTE - 1)
        expect(await limiter.consume(alice)).toMatchObject(blocked(1))
        world.at(19 * MINUTE)
        expect(await passes(limiter, 10, alice)).toBe(5)
      },
    )

    test('locks the pair, and neither the account nor the address alone', async () => {
      const limiter = guard()
      await lockOut(limiter)
      expect((await limiter.consume({ ...alice, ip: '192.0.2.2' })).allowed).toBe(true)
      expect((await limiter.consume({ ...alice, account: 'bob' })).allowed).toBe(true)
    })

    test('lets five of 100 parallel guesses through, and they make one lockout', async () => {
      const limiter = guard({ blockFor: ['15m', '1h'] })
      expect(await passes(limiter, 100, alice)).toBe(5)
      expect(await limiter.consume(alice)).toMatchObject(blocked(15 * MINUTE))
    })

    test('escalates through the list, and stays at its end', async () => {
      const limiter = guard({ blockFor: ['15m', '1h', '6h'] })
      for (const lockoutMs of [15 * MINUTE, HOUR, 6 * HOUR, 6 * HOUR, 6 * HOUR]) {
        expect(await lockOut(limiter)).toBe(lockoutMs)
        world.advance(lockoutMs)
      }
    })

    test.each([
      [DAY - 1, HOUR],
      [DAY, 15 * MINUTE],
    ])('%i ms after a lockout has ended, the next lasts %i ms', async (quietMs, lockoutMs) => {
      const limiter = guard({ blockFor: ['15m', '1h'] })
      world.advance((await lockOut(limiter)) + quietMs)
      expect(await lockOut(limiter)).toBe(lockoutMs)
    })

    test('a lockout outlasts a shorter window', async () => {
      const limiter = guard({ window: '1m' })
      await lockOut(limiter)
      world.at(14 * MINUTE)
      expect(await limiter.consume(alice)).toMatchObject(blocked(MINUTE))
    })

    test('failures that have left the window do not count', async () => {
      const limiter = guard()
      await passes(limiter, 4, alice)
      world.at(HOUR)
      expect(await limiter.consume(alice)).toMatchObject({ allowed: true, remaining: 4 })
    })

    test('a debt that is settled during the lockout ends with it, whether or not anyone looks', async () => {
      const limiter = guard()
      const first = await limiter.consume(alice)
      await passes(limiter, 4, alice)
      world.at(10 * MINUTE)
      await limiter.settle(first, 9)
      world.at(HOUR)
      expect(await limiter.consume(alice)).toMatchObject({ allowed: true, remaining: 4 })
    })

    test('a success costs nothing', async () => {
      const limiter = guard()
      for (let i = 0; i < 20; i++) await limiter.settle(await limiter.consume(alice), 0)
      expect(await limiter.peek(alice)).toMatchObject({ allowed: true, remaining: 5 })
    })

    test('a success at the fifth try lifts the lockout that it began, and is no step up the list', async () => {
      const limiter = guard({ blockFor: ['15m', '1h'] })
      await passes(limiter, 4, alice)
      const fifth = await limiter.consume(alice)
      expect(await limiter.consume(alice)).toMatchObject(blocked(15 * MINUTE))
      await limiter.settle(fifth, 0)
      expect(await passes(limiter, 5, alice)).toBe(1)
      expect(await limiter.consume(alice)).toMatchObject(blocked(15 * MINUTE))
    })

    test('a success does not lift a block', async () => {
      const limiter = guard()
      await passes(limiter, 4, alice)
      const fifth = await limiter.consume(alice)
      await limiter.block(alice, '2h')
      await limiter.settle(fifth, 0)
      expect(await limiter.consume(alice)).toMatchObject(blocked(2 * HOUR))
    })

    test('a reset forgets the failures, the lockout and how far it had escalated', async () => {
      const limiter = guard({ blockFor: ['15m', '1h'] })
      await lockOut(limiter)
      expect(await limiter.reset(alice)).toEqual({ degraded: false })
      expect(await lockOut(limiter)).toBe(15 * MINUTE)
    })
  })

  describe('blockFor on a rule that counts everything', () => {
    const guard = (options = {}) =>
      world.limiter(store, { limit: 2, window: '1m', blockFor: '10m', ...options })

    test('locks from the first request over the limit, and later ones do not lengthen it', async () => {
      const limiter = guard({ blockFor: ['10m', '1h'] })
      await passes(limiter, 2)
      world.at(30_000)
      expect(await limiter.consume('a')).toMatchObject(blocked(10 * MINUTE))
      for (let minute = 1; minute < 10; minute++) {
        world.advance(MINUTE)
        expect(await limiter.consume('a')).toMatchObject(blocked((10 - minute) * MINUTE))
      }
      world.advance(MINUTE)
      expect(await passes(limiter, 3)).toBe(2)
      expect(await limiter.consume('a')).toMatchObject(blocked(HOUR))
    })

    test('reaching the limit, a peek over it and a cost that can never fit lock nobody out', async () => {
      const limiter = guard()
      await passes(limiter, 2)
      expect(await limiter.peek('a')).toMatchObject({ reason: 'limit', retryAfterMs: MINUTE })
      expect((await limiter.consume('a', { cost: 3 })).reason).toBe('too-costly')
      world.at(MINUTE)
      expect(await passes(limiter, 2)).toBe(2)
    })

    test('the retry time is true when the count outlasts the lockout', async () => {
      const limiter = guard({ blockFor: '10s' })
      await passes(limiter, 2)
      expect(await limiter.consume('a')).toMatchObject(blocked(MINUTE))
      world.at(MINUTE)
      expect(await passes(limiter, 2)).toBe(2)
    })
  })

  describe('block', () => {
    test.each(Object.keys(algorithms))(
      'denies one key of a %s rule for exactly that long',
      async (algorithm) => {
        const limiter = world.limiter(store, { algorithm, limit: 5, window: '1s' })
        expect(await limiter.block('a', '90s')).toEqual({ degraded: false })
        expect(await limiter.consume('a')).toMatchObject(blocked(90_000))
        expect((await limiter.consume('b')).allowed).toBe(true)
        world.at(89_999)
        expect(await limiter.consume('a')).toMatchObject(blocked(1))
        world.at(90_000)
        expect((await limiter.consume('a')).allowed).toBe(true)
      },
    )

    test('lengthens a block, never shortens one, and keeps the count', async () => {
      const limiter = world.limiter(store, { limit: 5, window: '1h' })
      await passes(limiter, 2)
      for (const duration of ['1m', '5m', '2m']) await limiter.block('a', duration)
      expect(await limiter.consume('a')).toMatchObject(blocked(5 * MINUTE))
      world.at(5 * MINUTE)
      expect(await passes(limiter, 5)).toBe(3)
    })

    test('needs the name of one of several rules, and its denials charge the others nothing', async () => {
      const rules = {
        own: { by: 'user', limit: 5, window: '1h' },
        all: { by: 'global', limit: 5, window: '1h' },
      }
      const limiter = world.limiter(store, { rules })
      await expect(limiter.block('a', '1m')).rejects.toThrow(/name one of own, all/)
      await limiter.block('a', '1m', { rule: 'own' })
      expect(await passes(limiter, 3)).toBe(0)
      expect(await passes(limiter, 6, 'b')).toBe(5)
    })

    test.each([60, '60', '0s', undefined])('refuses a duration of %j', async (duration) => {
      await expect(world.limiter(store, {}).block('a', duration)).rejects.toThrow(/duration/)
    })
  })
})

test('a server that remembers a lockout sees a reset by another within 1 s', async () => {
  const options = { prefix: 'both', limit: 1, window: '1h', blockFor: '1h' }
  const [here, there] = [world.limiter('redis', options), world.limiter('redis', options)]
  expect(await passes(there, 2)).toBe(1)
  await here.reset('a')
  world.at(1000)
  expect((await there.consume('a')).allowed).toBe(true)
})
