import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { RATE_ALGORITHMS, STORES, useStores } from './support/stores.js'

const world = useStores()
const SEEDS = Array.from({ length: Number(process.env.RUNS ?? 8) }, (_, i) => i + 1)

beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'] }))
afterEach(() => vi.useRealTimers())

const ALGORITHMS = [...RATE_ALGORITHMS, 'concurrency']

function pickerOf(seed) {
  let state = Math.imul(seed, 0x9e3779b1)
  return (choices) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0
    return choices[Math.floor((state / 2 ** 32) * choices.length)]
  }
}

function ruleOf(pick) {
  const algorithm = pick(ALGORITHMS)
  const lockouts = [{}, {}, {}, { blockFor: ['20ms', '3s'] }, { blockFor: '50ms', count: 'failures' }]
  const limit = pick([3, 12, 97, 1000, 1000])
  return {
    algorithm,
    limit,
    window: pick(['100ms', '1001ms', '1m']),
    by: pick(['user', 'user', 'user', 'tenant']),
    overrides: [{ when: { plan: 'pro' }, limit: 2 * limit }],
    dryRun: pick([false, false, false, true]),
    ...(algorithm !== 'concurrency' && pick(lockouts)),
  }
}

test.each(SEEDS)(
  'large mixed batches on Redis decide as one request after another does (%i)',
  async (seed) => {
    const pick = pickerOf(seed)
    const names = Array.from({ length: [1, 2, 3, 5, 32][seed % 5] }, (_, i) => `r${i}`)
    const policy = { rules: Object.fromEntries(names.map((name) => [name, ruleOf(pick)])) }
    const pair = STORES.map((store) => world.limiter(store, policy))
    const users = Array.from({ length: pick([4, 60]) }, (_, i) => `u${i}`)
    const made = []

    for (let round = 0; round < 12; round++) {
      world.advance(pick([0, 1, 3, 15, 70, 600]))
      // New counters, so that no remembered denial answers in place of the script.
      pair[1].setPolicy(policy)
      const calls = Array.from({ length: 150 }, () => {
        const subject = { user: pick(users), tenant: pick(['a', 'b', 'c']), plan: pick(['free', 'pro']) }
        const cost = pick([0, 1, 1, 1, 1, 2, 5, 13])
        const rule = pick(names)
        const earlier = pick(made.slice(-300))
        const consume = (limiter) => limiter.consume(subject, { cost })
        const settle = (limiter, i) => earlier && limiter.settle(earlier[i], cost)
        const rare = pick([
          (limiter) => limiter.peek(subject, { cost }),
          (limiter) => limiter.reset(subject, { rule }),
          (limiter) => limiter.block(subject, '10ms', { rule }),
        ])
        const call = pick([...Array(10).fill(consume), settle, settle, settle, rare])
        return Promise.all(pair.map(call))
      })
      for (const answers of await Promise.all(calls)) {
        expect(answers[1]).toEqual(answers[0])
        if (answers[0]?.allowed) made.push(answers)
      }
    }
    expect(made.length).toBeGreaterThan(0)
  },
)

test.each(RATE_ALGORITHMS)(
  'under %s, a batch of like checks decides as they would one by one',
  async (algorithm) => {
    const policy = { rules: { api: { algorithm, by: 'user', limit: 3, window: '1s' } } }
    const pair = STORES.map((store) => world.limiter(store, policy))
    const pick = pickerOf(1)
    const verdicts = new Set()
    for (let round = 0; round < 18; round++) {
      world.advance(pick([0, 20, 400]))
      // New counters, so that no remembered denial answers in place of the script.
      pair[1].setPolicy(policy)
      // Two batches in three are alike. The third has a peek among its checks, or another cost.
      const users = Array.from({ length: 60 }, (_, i) => `u${i}`).filter(() => pick([true, true, false]))
      const calls = users.map((user, i) => {
        const method = round % 6 === 2 && i === 7 ? 'peek' : 'consume'
        const cost = round % 6 === 5 && i === 7 ? 2 : 1
        return Promise.all(pair.map((limiter) => limiter[method](user, { cost })))
      })
      for (const [inProcess, onRedis] of await Promise.all(calls)) {
        expect(onRedis).toEqual(inProcess)
        verdicts.add(onRedis.allowed)
      }
    }
    expect(verdicts).toEqual(new Set([true, false]))
  },
)

test.each(SEEDS.flatMap((seed) => [1, 2, 3, 4, 5].map((count) => [count, seed])))(
  'a batch of like requests with %i rules decides as they would one by one (%i)',
  async (count, seed) => {
    const pick = pickerOf(10 * seed + count)
    const algorithms = ['rolling-window', 'fixed-window', 'sliding-counter', 'token-bucket']
    const usual = pick(algorithms)
    const ruleAt = (i) => ({
      algorithm: seed % 2 === 0 ? usual : pick(algorithms),
      // Some batches have a key twice, as a tenant's, and some have none.
      by: seed % 4 < 2 ? 'user' : pick(['user', 'tenant']),
      limit: i === count - 1 ? 4 : pick([3, 12, 97]),
      window: pick(['1001ms', '1m']),
      dryRun: i < count - 1 && pick([false, false, true]),
    })
    const policy = {
      rules: Object.fromEntries(Array.from({ length: count }, (_, i) => [`r${i}`, ruleAt(i)])),
    }
    const pair = STORES.map((store) => world.limiter(store, policy))
    const verdicts = new Set()
    for (let round = 0; round < 14; round++) {
      world.advance(pick([0, 1, 20, 400]))
      // New counters, so that no remembered denial answers in place of the script.
      pair[1].setPolicy(policy)
      const method = round % 5 === 3 ? 'peek' : 'consume'
      const cost = pick([1, 1, 2])
      const users = Array.from({ length: 90 }, (_, i) => i).filter(() => pick([true, true, false]))
      const calls = users.map((user) => {
        const subject = { user: `u${user}`, tenant: `t${pick([user % 7, user % 30])}` }
        return Promise.all(pair.map((limiter) => limiter[method](subject, { cost })))
      })
      for (const [inProcess, onRedis] of await Promise.all(calls)) {
        expect(onRedis).toEqual(inProcess)
        verdicts.add(onRedis.allowed)
      }
    }
    expect(verdicts).toEqual(new Set([true, false]))
  },
)

test('later requests of a batch get the burst of each rule, as the first does', async () => {
  const bucket = { algorithm: 'token-bucket', limit: 1, window: '1h' }
  const limiter = world.limiter('redis', {
    rules: { a: { ...bucket, burst: 5 }, b: { ...bucket, burst: 3 } },
  })
  const decisions = await Promise.all(Array.from({ length: 4 }, () => limiter.consume('ann')))
  expect(decisions.map(({ rules }) => rules.map(({ remaining }) => remaining))).toEqual([
    [4, 2],
    [3, 1],
    [2, 0],
    [2, 0],
  ])
  expect(decisions.map(({ allowed }) => allowed)).toEqual([true, true, true, false])
})

test('a lockout that starts late in a batch reaches a server that expects none under that rule', async () => {
  const [wide, narrow] = [100, 1].map((limit) => ({ limit, window: '1m' }))
  const prefix = 'late-lockout'
  const locking = world.limiter('redis', { prefix, rules: { wide, narrow: { ...narrow, blockFor: '1h' } } })
  const other = world.limiter('redis', { prefix, rules: { narrow } })
  expect((await other.peek('bob')).allowed).toBe(true)
  expect((await other.peek('bob')).allowed).toBe(true)
  await Promise.all(['ann', 'bob', 'bob'].map((user) => locking.consume(user)))
  expect(await other.peek('bob')).toMatchObject({ reason: 'blocked', retryAfterMs: 3_600_000 })
})
