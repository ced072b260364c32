import { execFile } from 'node:child_process'
import { setImmediate } from 'node:timers/promises'
import { promisify } from 'node:util'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { createLimiter } from '../src/index.js'
import { MemoryStore } from '../src/stores/memory/memory-store.js'
import { HAS_ROOM, SPENT, Table } from '../src/stores/memory/table.js'
import { startRedis } from './support/redis.js'
import { passes } from './support/stores.js'

afterEach(() => vi.useRealTimers())

function limiterOf(options) {
  const limiter = createLimiter(options)
  onTestFinished(() => limiter.close())
  return limiter
}

async function flood(limiter, count, each = 1) {
  for (let i = 0; i < count; i++) await passes(limiter, each, `other ${i}`)
}

test.each([1, 3])(
  'with a limit of %i, a denied client is still limited after 5,000 others',
  async (limit) => {
    const limiter = limiterOf({ limit, window: '1h', maxKeys: 100 })
    await passes(limiter, limit + 1, 'victim')
    await flood(limiter, 5000)
    expect(await passes(limiter, 1, 'victim')).toBe(0)
  },
)

test('a client who has used up the limit, and a lockout, outlast others too', async () => {
  const limiter = limiterOf({ limit: 3, window: '1h', maxKeys: 100 })
  await passes(limiter, 3, 'spent')
  await limiter.block('locked', '1h')
  await flood(limiter, 5000)
  expect([await passes(limiter, 1, 'spent'), await passes(limiter, 1, 'locked')]).toEqual([0, 0])
})

test('newcomers are still counted when the table is full of denied clients', async () => {
  const limiter = limiterOf({ limit: 3, window: '1h', maxKeys: 100 })
  await flood(limiter, 500, 4)
  let passed = 0
  for (let turn = 0; turn < 10; turn++) for (const key of 'abcde') passed += await passes(limiter, 1, key)
  expect(passed).toBe(15)
})

test('a table holds at most maxKeys, and sweeping drops what has expired', () => {
  const table = new Table(50)
  for (let i = 0; i < 1000; i++) table.set(`key ${i}`, { expiresAt: i, pressure: 0 })
  expect(table.size).toBe(50)
  table.sweep(989, 100)
  expect(table.size).toBe(10)
})

test('a state that is replaced keeps its place, evicts nobody, and no longer counts under its old pressure', () => {
  const table = new Table(10)
  const keys = () => [...table.entries(0)].map(([key]) => key).join('')
  for (const key of 'abcdefghij') table.set(key, { expiresAt: 1, pressure: HAS_ROOM })
  for (const key of 'jihgfedcb') table.set(key, { expiresAt: 2, pressure: SPENT })
  expect(keys()).toBe('abcdefghij')
  expect(table.get('e', 1)).toEqual({ expiresAt: 2, pressure: SPENT })

  // Only a tenth of the table has room now, so `a` is spared.
  table.set('k', { expiresAt: 1, pressure: HAS_ROOM })
  expect(keys()).toBe('acdefghijk')
})

test('in a full table, a running lockout outlasts newer ones that have ended', async () => {
  vi.useFakeTimers()
  const limiter = limiterOf({ limit: 1, window: '1s', blockFor: ['1s', '1m'], maxKeys: 100 })
  await limiter.block('long', '30d')
  for (let i = 0; i < 300; i++) {
    expect(await passes(limiter, 2, `other ${i}`)).toBe(1)
    await vi.advanceTimersByTimeAsync(5000)
  }
  expect((await limiter.peek('long')).reason).toBe('blocked')
})

test.each([
  ...['rolling-window', 'fixed-window', 'sliding-counter', 'sliding-log', 'gcra'].map((algorithm) => ({
    algorithm,
  })),
  // Its queue is cut short by `maxDelay`, well below `burst`.
  { algorithm: 'leaky-bucket', maxDelay: '1h', burst: 100 },
])('under $algorithm, a client in debt is still limited after 5,000 others', async (rule) => {
  const limiter = limiterOf({ ...rule, limit: 3, window: '1h', maxKeys: 100, clock: () => 1.8e12 })
  await limiter.settle(await limiter.consume('debtor'), 50)
  await flood(limiter, 5000)
  expect(await passes(limiter, 1, 'debtor')).toBe(0)
})

// V8 converts an object whose class has changed shape, which costs three times as much as a decision.
test.each(['rolling-window', 'fixed-window', 'sliding-counter', 'sliding-log', 'token-bucket'])(
  'under %s, a large count makes V8 convert the states that exist, and not each new one',
  async (algorithm) => {
    const clients = 20_000
    const { stdout } = await promisify(execFile)(
      process.execPath,
      [
        '--trace-migration',
        '--no-concurrent-recompilation',
        'test/support/processes/returning-clients.js',
        JSON.stringify({ algorithm, clients, calls: 60_000 }),
      ],
      { maxBuffer: 2 ** 24 },
    )
    const conversions = stdout.split('[migrating]').length - 1
    expect(conversions).toBeGreaterThan(0)
    expect(conversions).toBeLessThan(1.1 * clients)
  },
)

async function oldBytesPerDecision(options, flags = []) {
  const { stdout } = await promisify(execFile)(process.execPath, [
    '--expose-gc',
    '--no-concurrent-recompilation',
    // V8 decides this only once its young space has stopped growing.
    '--min-semi-space-size=1',
    '--max-semi-space-size=1',
    ...flags,
    'test/support/processes/after-a-burst.js',
    JSON.stringify(options),
  ])
  return JSON.parse(stdout)
}

// V8 would put each later one where only a full collection frees it, which costs half as much CPU again.
test.each([
  ['one rule', { limit: 1e9, window: '1m' }],
  ['two rules', { rules: { a: { limit: 1e9, window: '1m' }, b: { limit: 1e9, window: '1h' } } }],
])('under %s, a burst does not make V8 take the parts of a decision for long-lived', async (_, options) => {
  expect(await oldBytesPerDecision(options)).toBeLessThan(8)
})

test('a batch that Redis has answered leaves nothing for a full collection', async () => {
  const redis = await startRedis()
  onTestFinished(() => redis.stop())
  const options = { redis: redis.url, timeout: '10s', limit: 1e9, window: '1m' }
  // The optimizing compilers can hide it. A batch that is kept adds about 750 bytes.
  expect(await oldBytesPerDecision(options, ['--no-opt', '--no-maglev'])).toBeLessThan(50)
})

test('once every key has expired, no timer is left', async () => {
  vi.useFakeTimers()
  const limiter = limiterOf({ limit: 5, window: '1s' })
  await flood(limiter, 100)
  await vi.advanceTimersByTimeAsync(900)
  expect(vi.getTimerCount()).toBeGreaterThan(0)
  await vi.advanceTimersByTimeAsync(3000)
  expect(vi.getTimerCount()).toBe(0)
})

test('a closed limiter lets go of its counts', async () => {
  const close = vi.spyOn(MemoryStore.prototype, 'close')
  onTestFinished(() => close.mockRestore())
  const tables: WeakRef<object>[] = []
  const limiter = limiterOf({ limit: 5, window: '1h' })
  close.mockImplementationOnce(function (this: MemoryStore) {
    tables.push(...[...this.states.values()].map((table) => new WeakRef(table)))
    this.close()
  })
  await limiter.consume('ann')
  await limiter.close()

  // A weak reference holds until the end of the turn in which it was made.
  await setImmediate()
  setFlagsFromString('--expose-gc')
  runInNewContext('gc')()
  expect(tables.map((table) => table.deref())).toEqual([undefined])
})
