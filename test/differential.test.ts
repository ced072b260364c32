import * as fc from 'fast-check'
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest'
import { STORES, useStores } from './support/stores.js'

const world = useStores()
const runs = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 25) }

// Timers would renew slots, and drop expired state in process, at moments that differ between the stores.
beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'] }))
afterEach(() => vi.useRealTimers())

const RATES = [
  'rolling-window',
  'fixed-window',
  'sliding-log',
  'sliding-counter',
  'token-bucket',
  'gcra',
  'leaky-bucket',
]
const BUCKETS = RATES.slice(4)

const limits = fc.oneof(
  fc.integer({ min: 1, max: 12 }),
  fc.constantFrom(61, 97, 1000, 1e9, 999_999_999_989, 1e12),
)
const windows = fc.constantFrom(1, 7, 1000, 1001, 60_000, 3_600_000, 366 * 86_400_000)
const share = fc.noBias(fc.integer({ min: 0, max: 9973 })).map((n) => n / 9973)

const step = fc.record({
  action: fc.oneof(
    { weight: 12, arbitrary: fc.constant('consume') },
    { weight: 4, arbitrary: fc.constant('settle') },
    { weight: 2, arbitrary: fc.constantFrom('peek', 'peek', 'reset', 'block', 'relimit', 'stepBack') },
  ),
  key: fc.constantFrom('a', 'a', 'a', 'b'),
  gap: fc.oneof(
    fc.constant(0),
    share.map((x) => x / 50),
    share.map((x) => x / 5),
    share.map((x) => x * x * 1.5),
  ),
  size: fc.oneof(
    fc.constant(0),
    share.map((x) => x / 4),
    share.map((x) => x * 1.2),
  ),
  pick: fc.nat(),
})
const steps = fc.array(step, { minLength: 60, maxLength: 120 })

const costOf = (size, limit) => Math.min(1e12, Math.max(1, Math.round(size * limit)))

describe('Lua on Redis and the in-process store decide alike', () => {
  const lockouts = fc.constantFrom(
    {},
    { blockFor: ['20ms', '3s'] },
    { blockFor: ['20ms', '3s'], count: 'failures' },
  )

  test.each([...RATES, 'concurrency'])('%s', async (algorithm) => {
    const property = fc.property(
      limits,
      windows,
      lockouts,
      steps,
      async (limit, windowMs, lockout, sequence) => {
        const policyAt = (factor) => ({
          rules: {
            main: {
              algorithm,
              limit: Math.ceil(limit * factor),
              window: `${windowMs}ms`,
              ...(algorithm !== 'concurrency' && lockout),
            },
            ...(limit % 2 === 1 && { other: { limit: 40, window: '2s', fixedCost: 1 } }),
          },
        })
        const pair = STORES.map((store) => world.limiter(store, policyAt(1)))
        const made = []
        let factor = 1
        for (const { action, key, gap, size, pick } of sequence) {
          const ms = Math.min(Math.round(gap * windowMs), 40 * 86_400_000)
          world.advance(action === 'stepBack' ? -ms : ms)
          const cost = costOf(size, limit)
          if (action === 'relimit') factor = Math.min(1, size)
          const earlier = made[made.length - 1 - (pick % 6)]
          const decisions = await Promise.all(
            pair.map((limiter, i) => {
              if (action === 'settle') return earlier && limiter.settle(earlier[i], pick % 3 === 0 ? 0 : cost)
              if (action === 'reset') return limiter.reset(key, { rule: 'main' })
              if (action === 'block') return limiter.block(key, `${ms + 1}ms`, { rule: 'main' })
              if (action === 'relimit') return limiter.setPolicy(policyAt(factor))
              return limiter[action === 'peek' ? 'peek' : 'consume'](key, { cost })
            }),
          )
          // A remembered denial would keep the next one from reaching the script.
          if (decisions[1]?.allowed === false) pair[1].setPolicy(policyAt(factor))
          expect(decisions[1]).toEqual(decisions[0])
          if (action === 'consume') made.push(decisions)
        }
        await Promise.all(pair.map((limiter) => limiter.close()))
        world.at(0)
      },
    )
    await fc.assert(property, { ...runs, endOnFailure: true })
  })

  test.each([...RATES, 'concurrency'])(
    '%s, reset as its count ends, when the clock then steps back',
    async (algorithm) => {
      const pair = STORES.map((store) => world.limiter(store, { algorithm, limit: 1, window: '1s' }))
      const [{ resetMs }] = await Promise.all(pair.map((limiter) => limiter.consume('a')))
      world.advance(resetMs)
      await Promise.all(pair.map((limiter) => limiter.reset('a')))
      world.advance(-1)
      const [inProcess, onRedis] = await Promise.all(pair.map((limiter) => limiter.consume('a')))
      expect(onRedis).toEqual(inProcess)
    },
  )

  const AROUND_NARROW = [2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1, 2 ** 32]

  // A lone request has a script for each number of rules, and small numbers are sent in a narrower form.
  test('up to five rules, with numbers on both sides of the narrow form', async () => {
    const rule = fc.record({
      algorithm: fc.constantFrom(
        'rolling-window',
        'rolling-window',
        'fixed-window',
        'sliding-counter',
        'gcra',
      ),
      limit: fc.constantFrom(3, 130, 400, 1000, ...AROUND_NARROW),
      window: fc.constantFrom('1s', '1m', '1m', ...AROUND_NARROW.map((ms) => `${ms}ms`)),
      dryRun: fc.constantFrom(false, false, true),
    })
    const rules = fc.array(rule, { minLength: 1, maxLength: 5 })
    const property = fc.property(rules, steps, async (list, sequence) => {
      const policy = { rules: Object.fromEntries(list.map((each, i) => [`rule${i}`, each])) }
      const pair = STORES.map((store) => world.limiter(store, policy))
      for (const { action, key, gap, pick } of sequence) {
        world.advance(Math.round(gap * 20_000))
        const method = action === 'peek' ? 'peek' : 'consume'
        const cost = [1, 1, 1, 2, 127, 128][pick % 6]
        const decisions = await Promise.all(pair.map((limiter) => limiter[method](key, { cost })))
        if (!decisions[1].allowed) pair[1].setPolicy(policy)
        expect(decisions[1]).toEqual(decisions[0])
      }
      await Promise.all(pair.map((limiter) => limiter.close()))
      world.at(0)
    })
    await fc.assert(property, { ...runs, numRuns: 2 * runs.numRuns, endOnFailure: true })
  })
})

describe.each(STORES)('on %s', (store) => {
  const rule = fc.record({
    limit: fc.oneof(fc.integer({ min: 1, max: 12 }), fc.constantFrom(97, 1000)),
    windowMs: windows,
  })

  /** What was admitted, with its time and final cost. Some charges are partly refunded later. */
  async function admitted(algorithm, { limit, windowMs }, sequence) {
    const limiter = world.limiter(store, { algorithm, limit, window: `${windowMs}ms` })
    const log = []
    for (const { action, gap, size, pick } of sequence) {
      world.advance(Math.round(gap * Math.min(windowMs, 86_400_000)))
      const open = log.filter((entry) => entry.decision)
      const entry = open[pick % open.length]
      if (action === 'settle' && entry) {
        entry.cost = Math.floor(entry.cost * Math.min(size, 1))
        await limiter.settle(entry.decision, entry.cost)
        entry.decision = undefined
        continue
      }
      const cost = costOf(size, limit)
      const decision = await limiter.consume('a', { cost })
      if (decision.allowed) log.push({ at: world.now, cost, decision })
    }
    return log
  }

  /** Calls `check` with the total cost and the length of every stretch of the log. */
  function eachStretch(log, check) {
    for (const [i, from] of log.entries()) {
      let total = 0
      for (const to of log.slice(i)) {
        total += to.cost
        check(total, to.at - from.at)
      }
    }
  }

  test.each(['rolling-window', 'sliding-log'])(
    '%s never admits more than the limit in any window',
    async (algorithm) => {
      const property = fc.property(rule, steps, async (terms, sequence) => {
        let most = 0
        eachStretch(await admitted(algorithm, terms, sequence), (total, ms) => {
          if (ms < terms.windowMs) most = Math.max(most, total)
        })
        expect(most).toBeLessThanOrEqual(terms.limit)
      })
      await fc.assert(property, runs)
    },
  )

  test.each(BUCKETS)('%s never admits more than its capacity + rate × T', async (algorithm) => {
    const property = fc.property(rule, steps, async ({ limit, windowMs }, sequence) => {
      const capacity = algorithm === 'leaky-bucket' ? limit + 1 : limit
      let excess = 0
      eachStretch(await admitted(algorithm, { limit, windowMs }, sequence), (total, ms) => {
        excess = Math.max(excess, (total - capacity) * windowMs - limit * ms)
      })
      expect(excess).toBe(0)
    })
    await fc.assert(property, runs)
  })

  test.each(RATES)(
    '%s passes a denied request at its retry time and not a millisecond sooner',
    async (algorithm) => {
      let denials = 0
      const property = fc.property(limits, windows, steps, async (limit, windowMs, sequence) => {
        const limiter = world.limiter(store, { algorithm, limit, window: `${windowMs}ms` })
        for (const { gap, size } of sequence.slice(0, 25)) {
          world.advance(Math.round((gap * windowMs) / 4))
          const options = { cost: costOf(size, limit) }
          const { retryAfterMs } = await limiter.consume('a', options)
          if (retryAfterMs === undefined) continue
          denials++
          world.advance(retryAfterMs - 1)
          expect(await limiter.consume('a', options)).toMatchObject({ allowed: false, retryAfterMs: 1 })
          world.advance(1)
          expect((await limiter.consume('a', options)).allowed).toBe(true)
        }
        world.at(0)
      })
      await fc.assert(property, runs)
      expect(denials).toBeGreaterThan(20)
    },
  )
})
