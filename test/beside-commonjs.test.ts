import { execFileSync } from 'node:child_process'
import { expect, test } from 'vitest'

test('an ES module can import Apollo Server, which requires a dependency of ours, and then headgate', () => {
  const script =
    "import '@apollo/server'; import { createLimiter } from 'headgate'; console.log(typeof createLimiter)"
  const output = execFileSync(process.execPath, ['--input-type=module', '--eval', script], {
    encoding: 'utf8',
  })
  expect(output).toBe('function\n')
})
