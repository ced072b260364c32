import { hash } from 'node:crypto'
import * as fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { joinParts, keyPart, storedKey } from '../src/core/client-key.js'
import { keyHash, randomFactors } from '../src/stores/memory/key-hash.js'
import { KeyMap } from '../src/stores/memory/key-map.js'

const SEED = 20_270_109

const keys = fc.oneof(
  fc.nat(150).map((n) => `user-${n}`),
  fc.tuple(fc.nat(3), fc.nat(40)).map(([n, length]) => `${n || ''}${'z'.repeat(length)}`),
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

test('a cycle starts again when the entries that it had yet to meet are gone', () => {
  const map = mapOf(3)
  const next = map.cycle()
  next()
  map.delete('2')
  expect([next(), next()].map(([key]) => key)).toEqual(['1', '0'])
})

test('each cycle keeps its own place when the gaps are closed', () => {
  const map = mapOf(1000)
  const cycles = [map.cycle(), map.cycle()]
  for (let i = 0; i < 250; i++) cycles[0]()
  for (let i = 0; i < 701; i++) cycles[1]()
  for (let n = 0; n < 1000; n++) if (n % 100 > 0) map.delete(String(n))
  expect(cycles.map((next) => next()[0])).toEqual(['300', '800'])
})

/** The lengths of the typed arrays that are made from now on. */
function watchArrays() {
  const lengths = []
  const construct = (Real, [length]) => new Real(lengths[lengths.push(length) - 1])
  vi.stubGlobal('Int32Array', new Proxy(Int32Array, { construct }))
  onTestFinished(() => void vi.unstubAllGlobals())
  return lengths
}

test('it gives its room back as entries go', () => {
  const map = mapOf(10_000)
  const lengths = watchArrays()
  for (let n = 1; n < 10_000; n++) map.delete(String(n))
  expect(lengths.at(-1)).toBeLessThan(100)
})

test.each([1000, 1021, 1023])(
  'at a steady %i entries, a new one costs a bounded share of rebuilding',
  (size) => {
    const map = mapOf(size)
    const lengths = watchArrays()
    for (let n = 0; n < 10_000; n++) {
      map.delete(String(n))
      map.add(String(size + n), {})
    }
    expect(lengths.reduce((sum, length) => sum + length) / 10_000).toBeLessThan(10)
  },
)

/** How many characters the map reads to find a key. */
function charactersRead(map, key) {
  const read = vi.spyOn(String.prototype, 'charCodeAt')
  const value = map.get(key)
  const count = read.mock.calls.length
  read.mockRestore()
  expect(value).toBeDefined()
  return count
}

test.each([
  ['random digits', (n) => hash('md5', String(n)), 8],
  ['a long common start', (n) => `organisation-0001|user-${n}`, 4],
  ['a long common end', (n) => `${n}@mail.example.com`, 21],
])('of keys with %s, it hashes enough to tell them apart', (_, keyOf, characters) => {
  const map = new KeyMap()
  for (let n = 0; n < 2000; n++) map.add(keyOf(n), {})
  expect(charactersRead(map, keyOf(1999))).toBe(characters)
})

test('keys that end alike for ever longer have it hash everything again only a few times', () => {
  const map = mapOf(2100)
  const lengths = watchArrays()
  for (let length = 1; length <= 1535; length++) map.add('a'.repeat(length), { length })
  expect(lengths.length / 2).toBe(9)
  for (let length = 1; length <= 1535; length++) expect(map.get('a'.repeat(length))).toEqual({ length })
})

const factorsOf = (seed) =>
  Int32Array.from({ length: 64 }, (_, i) => hash('sha1', `${seed} ${i}`, 'buffer').readInt32LE())

test.each([
  ['addresses', (n) => `10.0.${n >> 8}.${n & 255}`],
  ['a long common start', (n) => `organisation-0001|user-${n}`],
  ['a long common end', (n) => `${n}@mail.example.com`],
  ['one character that counts', (n) => String.fromCharCode(0x4e00 + n)],
])('4,096 keys with %s spread over as many chains', (_, keyOf) => {
  for (let seed = 0; seed < 50; seed++) {
    const factors = factorsOf(SEED + seed)
    const chains = new Uint16Array(4096)
    for (let n = 0; n < 4096; n++) chains[keyHash(keyOf(n), factors) >>> 20]++
    expect(Math.max(...chains)).toBeLessThan(12)
  }
})

test('no two characters of the longest key count alike', () => {
  const by = [...'abcdefghijklmnop']
  const whole = by.map(() => keyPart('%'.repeat(19))).reduce((start, part) => joinParts(start, part))
  const { length } = storedKey({ by, reveal: [] }, whole)
  const factors = randomFactors().map((_, i) => i + 1)
  const hashes = Array.from({ length }, (_, i) => keyHash(`${'a'.repeat(i)}b`.padEnd(length, 'a'), factors))
  expect([length, new Set(hashes).size]).toEqual([1535, 1535])
})
