import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { KeyMap } from '../src/stores/memory/key-map.js'

const SEED = 20_270_109

const keys = fc.oneof(
  fc.nat(150).map((n) => `user-${n}`),
  fc.constantFrom('', '\0', '\0\0', '__proto__', 'ü', '😀', '\ud83d', 'x'.repeat(300), `${'x'.repeat(299)}y`),
)
/** Runs of one kind, so that the map grows and shrinks. */
const runs = fc.array(fc.tuple(fc.constantFrom('set', 'delete'), fc.array(keys, { size: 'large' })), {
  maxLength: 12,
})

test('it holds what a Map holds, in the same order', async () => {
  await fc.assert(
    fc.property(runs, (steps) => {
      const map = new KeyMap()
      const model = new Map()
      for (const [kind, run] of steps) {
        for (const key of run) {
          const before = model.get(key)
          const value = { key }
          if (kind === 'set') model.set(key, value)
          else model.delete(key)
          expect(kind === 'set' ? map.replace(key, value) : map.delete(key)).toBe(before)
          if (kind === 'set' && !before) map.add(key, value)
          expect(map.get(key)).toBe(model.get(key))
        }
        expect([...map.entries()]).toEqual([...model])
        expect(map.size).toBe(model.size)
      }
    }),
    { seed: SEED, numRuns: 40 },
  )
})

function mapOf(count) {
  const map = new KeyMap()
  for (let n = 0; n < count; n++) map.add(String(n), { n })
  return map
}

test('a cycle meets every entry once while the map shrinks under it', () => {
  const map = mapOf(1000)
  const next = map.cycle()
  const met = []
  for (let i = 0; i < 1000; i++) {
    const [key, { n }] = next()
    met.push(n)
    if (n % 100 > 0) map.delete(key)
  }
  expect(met).toEqual([...Array(1000).keys()])
  expect([next(), next()].map(([key]) => key)).toEqual(['0', '100'])
})

test('a cycle comes back to the oldest entry, although new ones arrive faster than it goes', () => {
  const map = mapOf(10)
  const next = map.cycle()
  const met = []
  for (let i = 0; i < 12; i++) {
    met.push(next()[0])
    for (let more = 0; more < 5; more++) map.add(`new ${i} ${more}`, {})
  }
  expect(met.join(' ')).toBe('0 1 2 3 4 5 6 7 8 9 0 1')
})

test('keys whose hashes are equal are told apart', () => {
  // Among 300,000 hashes of 32 bits, about ten pairs are equal.
  const all = Array.from({ length: 300_000 }, (_, n) => `${Math.imul(n, 0x9e3779b1)}.${n}`)
  const map = new KeyMap()
  for (const key of all) map.add(key, { key })
  expect(all.filter((key) => map.get(key)?.key !== key)).toEqual([])
})
