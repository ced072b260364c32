import { expect, test } from 'vitest'
import { runExample } from '../support/example.js'

test('every client of the backoff example gets through, waiting at least Retry-After when denied', async () => {
  const { code, output } = await runExample('examples/backoff.js')
  expect(code, output).toBe(0)
  expect(output.match(/: 200 /g)).toHaveLength(12)
  const waits = [...output.matchAll(/429, Retry-After 1 s, waiting (\d+) ms/g)].map(([, ms]) => Number(ms))
  expect(waits).not.toEqual([])
  expect(Math.min(...waits)).toBeGreaterThanOrEqual(1000)
})
