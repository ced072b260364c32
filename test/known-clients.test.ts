// In process, a string that has been counted before takes a shorter way than any other subject.
import * as fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { algorithms } from '../src/core/algorithms/index.js'
import { storedKey } from '../src/core/client-key.js'
import { createLimiter } from '../src/index.js'
import { passes } from './support/stores.js'

const LONG = 'k'.repeat(65)

function limiterOf(options) {
  const limiter = createLimiter({ window: '1h', by: 'user', clock: () => 1_800_000_000_000, ...options })
  onTestFinished(() => limiter.close())
  return limiter
}

test.each(Object.keys(algorithms))('%s decides a string as it does the same attribute', async (algorithm) => {
  const step = fc.record({
    method: fc.constantFrom('consume', 'consume', 'consume', 'peek', 'reset', 'settle'),
    user: fc.constantFrom('ada', 'bob', 'sk_live_51Habcdefghijklmnop'),
    afterMs: fc.constantFrom(0, 1, 400, 1000, 7000),
    amount: fc.nat(3),
  })
  const lockout = algorithm === 'concurrency' ? fc.constant({}) : fc.constantFrom({}, { blockFor: '5s' })
  const property = fc.property(lockout, fc.array(step, { size: 'medium' }), async (more, steps) => {
    async function play(subjectOf) {
      let now = 1_800_000_000_000
      const limiter = limiterOf({ algorithm, limit: 2, window: '3s', clock: () => now, ...more })
      const decisions = []
      for (const { method, user, afterMs, amount } of steps) {
        now += afterMs
        if (method === 'reset') await limiter.reset(subjectOf(user))
        else if (method !== 'settle') decisions.push(await limiter[method](subjectOf(user)))
        else if (decisions.length > 0) await limiter.settle(decisions.at(-1), amount)
      }
      const listed = [await limiter.top(), await limiter.blocked()]
      return [decisions.map(({ subject: _, ...decision }) => decision), listed]
    }
    expect(await play((user) => user)).toEqual(await play((user) => ({ user })))
  })
  await fc.assert(property, { seed: 1, numRuns: 40 })
})

test.each([
  ['an escaped value', 'a#', 'a%0023'],
  ['the stand-in for a missing user', { ip: '192.0.2.1' }, '~192.0.2.1'],
  ['the digest of a long value', LONG, storedKey({ by: ['user'], reveal: [] }, LONG)],
])('a string that is spelt like %s has a count of its own', async (_, first, lookalike) => {
  const limiter = limiterOf({ limit: 2 })
  const passed = [await passes(limiter, 3, first), await passes(limiter, 3, lookalike)]
  expect(passed).toEqual([2, 2])
})

test('a decision is settled once, and for its own client even if its subject was changed', async () => {
  const limiter = limiterOf({ limit: 5 })
  await passes(limiter, 2, 'ada')
  await passes(limiter, 2, 'bob')
  const decision = await limiter.consume('ada')
  decision.subject = 'bob'
  await limiter.settle(decision, 0)
  await limiter.settle(decision, 0)
  expect([(await limiter.peek('ada')).remaining, (await limiter.peek('bob')).remaining]).toEqual([3, 3])
})

test('the addresses of one network share its count', async () => {
  const limiter = limiterOf({ limit: 3, by: 'ip', ipv4Prefix: 24 })
  expect([await passes(limiter, 2, '192.0.2.1'), await passes(limiter, 2, '192.0.2.2')]).toEqual([2, 1])
})

test('a known client meets a new limit, a new deny list and a closed limiter', async () => {
  const rules = (limit) => ({ api: { by: 'user', limit, window: '1h' } })
  const limiter = createLimiter({ rules: rules(2) })
  await passes(limiter, 2, 'ada')
  limiter.setPolicy({ rules: rules(4) })
  expect(await limiter.consume('ada')).toMatchObject({ allowed: true, limit: 4, remaining: 1 })
  limiter.setPolicy({ rules: rules(4), deny: [{ user: 'ada' }] })
  expect((await limiter.consume('ada')).reason).toBe('forbidden')
  limiter.setPolicy({ rules: rules(4) })
  const closing = limiter.close()
  await expect(limiter.consume('ada')).rejects.toThrow('this limiter is closed')
  await closing
})
