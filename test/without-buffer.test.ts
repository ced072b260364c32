import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'

test('it loads and counts in process without a global Buffer, as in a browser', () => {
  const entry = new URL('../dist/esm/index.js', import.meta.url)
  const program = `delete globalThis.Buffer
    const { createLimiter } = await import('${entry}')
    const { remaining } = await createLimiter({ limit: 3, window: '1m' }).consume('ann')
    process.stdout.write(String(remaining))`
  expect(execFileSync(process.execPath, ['--input-type=module', '-e', program], { encoding: 'utf8' })).toBe(
    '2',
  )
})
