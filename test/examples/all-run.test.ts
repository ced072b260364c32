import { readdirSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { expect, test } from 'vitest'

const filesIn = (folder: string, extension: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(extension))
    .map((name) => posix.join(folder, name.replaceAll('\\', '/')))

const read = (file: string) => readFileSync(file, 'utf8')

const importsOf = (file: string) =>
  [...read(file).matchAll(/(?:from|import) '(\.[^']+)'/g)].map(([, path]) =>
    posix.join(posix.dirname(file), path),
  )

test('every example is run by a test, or imported by one that is', () => {
  // The simulator's page is not for Node: the browser tests load it.
  const examples = filesIn('examples', '.js').filter((file) => !/simulator\/(page|dist)\//.test(file))
  const tests = filesIn('test', '.ts').map(read).join('\n')

  const reached = new Set(examples.filter((file) => tests.includes(`'${file}'`)))
  for (const file of reached) for (const imported of importsOf(file)) reached.add(imported)

  expect(reached.size).toBeGreaterThan(0)
  expect(examples.filter((file) => !reached.has(file))).toEqual([])
})
