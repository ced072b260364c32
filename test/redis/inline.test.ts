import { expect, test } from 'vitest'
import { withCallsInlined } from '../../src/stores/redis/inline.js'
import { useStores } from '../support/stores.js'

const world = useStores()
const script = (definition, ...calls) => `--@inline\n${definition.join('\n')}\nend\n${calls.join('\n')}`

test.each([
  [
    "a parameter that is changed leaves the caller's variable alone",
    script(
      ['local function f(a, list)', '  a, list[1] = a + 1, 7', '  return a'],
      'local a, list = 1, {}',
      'local b = f(a, list)',
      'return { a, b, list[1] }',
    ),
    [1, 2, 7],
  ],
  [
    "the function's variables hide none of the caller's",
    script(
      ['local function f(a)', '  local b, c = 10, 20', '  return a + b, c'],
      'local b = 1',
      'local c, d = f(b)',
      'return { b, c, d }',
    ),
    [1, 11, 20],
  ],
  [
    'results may replace the arguments',
    script(
      ['local function f(a, b)', '  return b, a'],
      'local a, b = 1, 2',
      'a, b = f(a, b)',
      'return { a, b }',
    ),
    [2, 1],
  ],
  [
    'an argument keeps its value when the function changes the variable',
    `local total = 1\n${script(
      ['local function f(a)', '  total = total + 1', '  return a'],
      'local b = f(total)',
      'return { b, total }',
    )}`,
    [1, 2],
  ],
  [
    'missing arguments and results are nil, and a last call gives the rest',
    script(
      ['local function f(a, b)', '  if not b then return a end', "  return a, string.byte('ab', 1, 2)"],
      'local a, b, c = f(math.max(1, 2))',
      'local d, e, g = f(3, true)',
      'return { a, b or -1, c or -1, d, e, g }',
    ),
    [2, -1, -1, 3, 97, 98],
  ],
  [
    'a result that is handed on may be replaced, also by nil',
    `${script(['local function g(x)', '  return x, x + 1, x + 2'])}${script(
      [
        'local function f(x)',
        '  local a, b, c = g(x)',
        '  if x == 1 then return a, b, c end',
        '  if x == 2 then return b, a end',
        '  return c, b, nil',
      ],
      'local all = {}',
      'for x = 1, 3 do',
      'local a, b, c = f(x)',
      'all[x] = { a, b, c or -1 }',
      'end',
      'return all',
    )}`,
    [
      [1, 2, 3],
      [3, 2, -1],
      [5, 4, -1],
    ],
  ],
  [
    'a variable that is declared in a loop starts as nil in each round',
    script(
      [
        'local function f(x)',
        '  for i = 1, 2 do',
        '    local a',
        '    x, a = x + (a or 0), 5',
        '  end',
        '  return x',
      ],
      'local a = f(1)',
      'return { a }',
    ),
    [1],
  ],
  [
    'so does one in a `repeat`',
    script(
      [
        'local function f(x)',
        '  repeat',
        '    local a',
        '    x, a = x + (a or 1), 5',
        '  until x > 2',
        '  return x',
      ],
      'local a = f(1)',
      'return { a }',
    ),
    [3],
  ],
  [
    'a function that ends without a `return` gives nil',
    script(
      ['local function f(x)', '  local a', '  a = x + 1', '  if a > 9 then return a end'],
      'local a = f(1)',
      'return { a or -1 }',
    ),
    [-1],
  ],
  [
    'a call among the results is made, although nothing takes its value',
    script(
      ['local function f(list)', '  return 1, table.insert(list, 7)'],
      'local list = {}',
      'local a = f(list)',
      'return { a, list[1] }',
    ),
    [1, 7],
  ],
])('%s', async (_, source, expected) => {
  const inlined = withCallsInlined(source)
  expect(inlined).not.toContain('function')
  expect(await world.redis.eval(source, 0)).toEqual(expected)
  expect(await world.redis.eval(inlined, 0)).toEqual(expected)
})

test.each([
  ['inside an expression', 'local b = 1 + f(2)'],
  ['that declares a name which it also uses', 'local a = 1\nlocal a = f(a)'],
])('a call %s is refused', (_, call) => {
  expect(() => withCallsInlined(script(['local function f(x)', '  return x'], call))).toThrow(
    /cannot be inlined/,
  )
})
