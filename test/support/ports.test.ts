import { expect, test } from 'vitest'
import { claimPort } from './ports.js'

test('never gives a port twice', () => {
  // Plain random draws would repeat about twelve times in this many.
  expect(new Set(Array.from({ length: 500 }, claimPort)).size).toBe(500)
})
