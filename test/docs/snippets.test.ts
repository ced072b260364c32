import { spawnSync } from 'node:child_process'
import { copyFileSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { pages } from './pages.js'

const TSC = resolve('node_modules/@typescript/native/bin/tsc')
const FLAGS =
  '--strict --noEmit --skipLibCheck --module nodenext --lib es2025 --types node --experimentalDecorators --pretty false'

/** Checks each snippet as a module of its own against dist/, and returns the errors by page and line. */
function errorsIn(snippets: { name: string; fenceLine: number; code: string }[]) {
  const folder = mkdtempSync(join(tmpdir(), 'headgate-snippets-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const name of ['node_modules', 'dist']) symlinkSync(resolve(name), join(folder, name), 'junction')
  copyFileSync('package.json', join(folder, 'package.json'))
  copyFileSync('test/docs/placeholders.d.ts', join(folder, 'placeholders.d.ts'))

  const files = snippets.map(({ fenceLine, code }, i) => {
    // Padded, so that its lines have the numbers that they have in the page.
    writeFileSync(join(folder, `${i}.ts`), '\n'.repeat(fenceLine) + code)
    return `${i}.ts`
  })
  const args = [TSC, ...FLAGS.split(' '), 'placeholders.d.ts', ...files]
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: folder, encoding: 'utf8' })
  if (status === 0) return []
  return (stdout + stderr)
    .replace(/^(\d+)\.ts\((\d+),\d+\)/gm, (_, i, line) => `${snippets[i].name}:${line}`)
    .trimEnd()
    .split(/\n(?=\S)/)
}

test('every TypeScript snippet in the manual type-checks against the built package', () => {
  const snippets = pages.flatMap(({ name, blocks }) =>
    blocks.filter(({ language }) => /^(ts|typescript)$/.test(language)).map((block) => ({ name, ...block })),
  )
  expect(snippets.length).toBeGreaterThan(0)
  expect(errorsIn(snippets)).toEqual([])
})

test('a mistake in a snippet is reported with its page and line', () => {
  const code = "import { createLimiter } from 'headgate'\ncreateLimiter({ redis, window: 60 })\n"
  expect(errorsIn([{ name: 'docs/page.md', fenceLine: 10, code }])).toEqual([
    expect.stringMatching(/^docs\/page\.md:12: error TS2322/),
  ])
})
