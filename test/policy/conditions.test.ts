import { BlockList } from 'node:net'
import * as fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { Conditions } from '../../src/policy/conditions.js'
import { passes, STORES, useStores } from '../support/stores.js'

const world = useStores()

test('the index finds the same first match as reading the list in order', async () => {
  const octet = fc.constantFrom(0, 1, 128, 255)
  const address = fc.oneof(
    fc.tuple(octet, octet).map(([a, b]) => `10.${a}.0.${b}`),
    fc.tuple(octet, octet).map(([a, b]) => `2001:db8:${a}::${b}`),
  )
  const range = fc
    .tuple(address, fc.constantFrom(8, 9, 16, 25, 32))
    .map(([ip, bits]) => `${ip}/${ip.includes(':') ? bits * 4 : bits}`)
  const some = (value) => fc.array(value, { minLength: 1, maxLength: 3 })
  const name = fc.constantFrom('a', 'b', 'c', 'd')
  const condition = fc
    .record({ ip: some(range), user: some(name), plan: some(name) }, { requiredKeys: [] })
    .filter((fields) => Object.keys(fields).length > 0)
  const family = (ip) => (ip.includes(':') ? 'ipv6' : 'ipv4')
  function holds(attribute, wanted, value) {
    if (attribute !== 'ip' || value === undefined) return wanted === value
    const [start, bits] = wanted.split('/')
    const list = new BlockList()
    list.addSubnet(start, Number(bits), family(start))
    return list.check(value, family(value))
  }

  const subject = fc.record({ ip: address, user: name, plan: name }, { requiredKeys: [] })
  const property = fc.property(fc.array(condition, { maxLength: 12 }), subject, (list, caller) => {
    const first = list.findIndex((each) =>
      Object.entries(each).every(([attribute, values]) =>
        values.some((value) => holds(attribute, value, caller[attribute])),
      ),
    )
    expect(new Conditions(list).firstMatch(caller)).toBe(first)
  })
  await fc.assert(property, { seed: 1, numRuns: 1000 })
})

describe.each(STORES)('on %s', (store) => {
  const limiterOf = (options) => world.limiter(store, options)

  test('the first matching override wins', async () => {
    const overrides = [
      { when: { user: 7 }, limit: 'unlimited' },
      { when: { plan: 'pro', country: ['NO', 'SE'] }, limit: 5 },
      { when: { plan: 'pro' }, limit: 4 },
      { when: { ip: '2001:db8::1/128' }, limit: 3 },
    ]
    const limiter = limiterOf({ by: 'user', limit: 1, window: '1m', overrides })
    const subjects = [
      { user: '7', plan: 'pro' },
      { user: 1, plan: 'pro', country: 'NO' },
      { user: 2, plan: 'pro', country: 'DK' },
      { user: 3, ip: '2001:db8::1' },
      { user: 4, ip: '2001:db8::2' },
      '7',
      'pro',
    ]
    expect(await Promise.all(subjects.map((subject) => passes(limiter, 9, subject)))).toEqual([
      9, 5, 4, 3, 1, 9, 1,
    ])
  })

  test('a change of plan keeps the count; an override with its own window has its own, and reset clears both', async () => {
    const overrides = [
      { when: { plan: 'pro' }, limit: 5 },
      { when: { plan: 'daily' }, limit: 3, window: '1d' },
    ]
    const limiter = limiterOf({ by: 'user', limit: 2, window: '1m', overrides })
    const onEachPlan = async () => {
      const passed = []
      for (const plan of ['free', 'pro', 'daily']) passed.push(await passes(limiter, 9, { user: 1, plan }))
      return passed
    }
    expect(await onEachPlan()).toEqual([2, 3, 3])
    await limiter.reset({ user: 1 })
    expect(await onEachPlan()).toEqual([2, 3, 3])
  })

  test('`when` narrows a rule, `exempt` lifts all, and `deny` beats both', async () => {
    const limiter = limiterOf({
      rules: { free: { by: 'user', limit: 1, window: '1m', when: { plan: 'free' } } },
      exempt: [{ ip: '10.0.0.0/8' }],
      deny: [{ country: 'XX' }],
    })
    expect(await passes(limiter, 3, { user: 1, plan: 'free' })).toBe(1)
    expect(await passes(limiter, 3, { user: 1, plan: 'pro' })).toBe(3)
    expect(await passes(limiter, 3, { user: 1, plan: 'free', ip: '::ffff:10.1.2.3' })).toBe(3)
    expect(await limiter.consume({ ip: '10.1.2.3', country: 'XX' })).toMatchObject({
      allowed: false,
      reason: 'forbidden',
    })
  })

  test('`routes` apply to a subject with an endpoint, and so does reset', async () => {
    const limiter = limiterOf({
      by: 'user',
      limit: 10,
      window: '1m',
      routes: { 'POST /export': { cost: 4 }, '/own/*': { limit: 2 } },
    })
    const at = (endpoint) => ({ user: 1, endpoint })
    expect([
      await passes(limiter, 9, at('POST /export')),
      await passes(limiter, 9, at('GET /own/:id')),
    ]).toEqual([2, 2])
    await limiter.reset(at('GET /own/:id'))
    expect([
      await passes(limiter, 9, at('GET /other')),
      await passes(limiter, 9, at('GET /own/:id')),
    ]).toEqual([2, 2])
    await limiter.reset({ user: 1 })
    expect([
      await passes(limiter, 20, at('GET /other')),
      await passes(limiter, 9, at('GET /own/:id')),
    ]).toEqual([10, 2])
  })

  test.each(['rolling-window', 'leaky-bucket', 'concurrency'])(
    'a dry run of %s reports and changes nothing',
    async (algorithm) => {
      const real = { limit: 4, window: '1m' }
      const trial = { algorithm, limit: 1, window: '10s', dryRun: true }
      const [alone, before, after] = [{ real }, { trial, real }, { real, trial }].map((rules) =>
        limiterOf({ rules }),
      )
      const wouldDeny = []
      for (let i = 0; i < 6; i++) {
        const { rules, ...expected } = await alone.consume('a')
        for (const limiter of [before, after]) {
          const decision = await limiter.consume('a')
          expect({ ...decision, rules: decision.rules.filter(({ dryRun }) => !dryRun) }).toEqual({
            ...expected,
            rules,
          })
          wouldDeny[i] = !decision.rules.find(({ dryRun }) => dryRun).allowed
        }
      }
      expect(wouldDeny).toEqual([false, algorithm !== 'leaky-bucket', true, true, true, true])
    },
  )

  test('a dry run that cannot be asked is logged, and the request goes on', async () => {
    const logger = { warn: vi.fn(), info() {} }
    const limiter = limiterOf({
      logger,
      rules: {
        real: { by: 'user', limit: 2, window: '1m' },
        trial: { by: 'team', limit: 1, window: '1m', dryRun: true },
      },
    })
    expect(await passes(limiter, 3, { user: 1 })).toBe(2)
    expect(logger.warn.mock.calls).toEqual([[expect.stringContaining("the dry-run rule 'trial' failed")]])
  })

  test('setPolicy keeps counts, starts afresh for a new window or algorithm, and refuses a bad policy whole', async () => {
    const policy = (changes) => ({ rules: { api: { limit: 3, window: '1m', ...changes } } })
    const limiter = limiterOf(policy())
    await passes(limiter, 2)
    expect(() => limiter.setPolicy({ ...policy({ limit: 9 }), deny: [{}] })).toThrow('deny[0]')
    for (const [changes, remaining] of [
      [undefined, 1],
      [{ window: '1h' }, 3],
      [{ algorithm: 'gcra' }, 3],
      [{ limit: 4 }, 2],
    ]) {
      if (changes) limiter.setPolicy(policy(changes))
      expect((await limiter.peek('a')).remaining).toBe(remaining)
    }
  })
})

test('a string subject is matched against the lists once, where no rule has a function', async () => {
  const rules = {
    api: { by: 'user', limit: 1, window: '1m', overrides: [{ when: { user: 'vip' }, limit: 9 }] },
  }
  const limiter = world.limiter('memory', { rules, deny: [{ user: 'mallory' }] })
  const matches = vi.spyOn(Conditions.prototype, 'matches')
  expect(await limiter.consume('vip')).toMatchObject({ limit: 9 })
  expect(matches).toHaveBeenCalledTimes(1)
  expect(await limiter.consume('mallory')).toMatchObject({ reason: 'forbidden' })
})
