import { setImmediate } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { afterEach, expect, onTestFinished, test, vi } from 'vitest'
import { createLimiter } from '../src/index.js'
import { MemoryStore } from '../src/stores/memory/memory-store.js'
import { Table } from '../src/stores/memory/table.js'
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
