import { expect, test } from 'vitest'
import { withAliasesResolved, withDeclarations } from '../../src/stores/redis/variables.js'
import { useStores } from '../support/stores.js'

const world = useStores()
const run = (source) => world.redis.eval(source, 0)
const marked = ['local a', 'do', '  local b', "  a, b = string.byte('ab', 1, 2) --@declare"]

test('marked variables are declared where they are assigned', async () => {
  const source = [...marked, '  return { a, b }', 'end'].join('\n')
  expect(withDeclarations(source)).toContain("do\nlocal a, b = string.byte('ab', 1, 2)\n")
  expect(await run(withDeclarations(source))).toEqual([97, 98])
})

test('a variable that a function shares stays where it is', async () => {
  const source = marked.toSpliced(1, 0, 'local function get()', '  return a', 'end')
  expect(await run(withDeclarations([...source, '  return { get(), b }', 'end'].join('\n')))).toEqual([
    97, 98,
  ])
})

test('an alias of a sum keeps its value inside a product, and may be part of the next', async () => {
  const source =
    'local a = 1 + 2 --@alias\nlocal b = a * 2 - 1 --@alias\nlocal a_b = 7\nreturn { a * b, a_b }'
  expect(withAliasesResolved(source)).not.toContain('alias')
  expect(await run(withAliasesResolved(source))).toEqual([15, 7])
})

test('an alias of a variable assigns to it, also after a bare `local`', async () => {
  const part = withAliasesResolved('local a = outer --@alias\nlocal a, b\na, b = 1, 2\na = a + b\n')
  expect(await run(`local outer\ndo\n${part}end\nreturn outer`)).toBe(3)
})
