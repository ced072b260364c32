import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { NARROW_BELOW, NARROW_MODULUS, packedNarrow } from '../../src/stores/redis/layouts.js'
import { useStores } from '../support/stores.js'

const world = useStores()

test('every narrow number reaches Lua as it was sent', async () => {
  const aroundEachBit = Array.from({ length: 31 }, (_, bit) => [
    2 ** bit - 1,
    2 ** bit,
    NARROW_BELOW - 2 ** bit,
  ])
  const numbers = [
    ...aroundEachBit.flat(),
    ...(await fc.sample(fc.noBias(fc.nat(NARROW_BELOW - 1)), { numRuns: 2000, seed: 1 })),
  ]
  const script = `local read = {}
    for i, field in ipairs(ARGV) do read[i] = struct.unpack('<I7', field) % ${NARROW_MODULUS} end
    return read`
  expect(await world.redis.eval(script, 0, numbers.map(packedNarrow))).toEqual(numbers)
})
