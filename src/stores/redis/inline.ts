// Redis runs a script from the top on every call, so a function is made anew each time, with a cell for every
// variable that it shares. For a lone check that was a fifth of the script's time, and calls were a tenth of a batch's.

import { BARE_LOCALS, declaring, withoutBareLocals } from './variables.js'

const DEFINITION = /^ *--@inline\n *(?:local )?function (\w+)\((.*)\)\n((?:.*\n)*?)end\n/m
/** A string, a field or a method, or else a word. */
const TOKEN = /"[^"]*"|'[^']*'|(?<!\.)[.:]\w+|\w+/g
const DECLARED = /\b(?:local|for) (\w+(?:, \w+)*)/g
const ASSIGNED = /\b(\w+(?:\[[^\]]*\])?(?:, \w+(?:\[[^\]]*\])?)*) = /g
/** All that may be in a loop. An inlined call ends in `until true`, which is none. */
const LOOPS = /\b(?:while|for|repeat(?=.*\buntil(?! true)))\b.*/s
const LAST_RETURN = /^ *return .*\n(?![\s\S])/m
const NUMBER_OR_NIL = /^(?:(?:[\d() +-]|NTH)+|nil)$/
const CALL = /\w\(/
const RETURN = /\breturn (.*?)( end)?$/gm

interface Definition {
  readonly name: string
  readonly parameters: readonly string[]
  readonly body: string
}

/**
 * Puts the body of each Lua function that follows an `--@inline` line in the place of its calls.
 *
 * The function must close with an `end` at the start of a line, have no `return` in a loop or over several lines, and
 * make no table with named fields. If it returns a call, its caller must take a result.
 * A call must be a whole statement on one line: `f(x)`, `a, b = f(x)` or `local a, b = f(x)`. A call that declares `a`
 * cannot use another variable of that name.
 */
export function withCallsInlined(source: string): string {
  const found = DEFINITION.exec(source)
  if (!found) return source
  const [text, name, parameters, body] = found as string[] as [string, string, string, string]
  const definition = { name, parameters: itemsOf(parameters), body }
  const call = new RegExp(`^ *(?:(local )?([\\w, ]+) = )?${name}\\((.*)\\)$`, 'gm')
  const rest = source
    .replace(text, '')
    .replace(call, (_, local, targets = '', args) =>
      inlined(definition, itemsOf(args), itemsOf(targets), local !== undefined),
    )
  if (new RegExp(`\\b${name}\\(`).test(rest)) throw cannotInline(name)
  return withCallsInlined(rest)
}

/** Lua copies each argument and result, one instruction at a time. This copies as few as it can. */
function inlined(
  { name, parameters, body }: Definition,
  args: string[],
  targets: string[],
  declares: boolean,
) {
  // The function's variables get names of their own, so that they hide none of the caller's.
  const declared = [...parameters, ...namesIn(body, DECLARED)]
  const names = new Map(declared.map((own) => [own, `${own}_${name}`]))
  const assigned = namesIn(body, ASSIGNED)
  const lines: string[] = []
  for (const [i, parameter] of parameters.entries()) {
    const arg = args[i] ?? 'nil'
    const staysTheSame = /^[a-z]\w*$/.test(arg) && arg !== 'nil' && !assigned.includes(parameter)
    if (NUMBER_OR_NIL.test(arg) && !assigned.includes(parameter)) names.set(parameter, `(${arg})`)
    else if (staysTheSame && (names.has(arg) || !assigned.includes(arg))) names.set(parameter, arg)
    else lines.push(`local ${names.get(parameter)} = ${arg}`)
  }
  lines.push(body.replace(TOKEN, (token) => names.get(token) ?? token))
  let code = lines.join('\n')
  if (declares && code.match(TOKEN)!.some((token) => targets.includes(token))) throw cannotInline(name)

  // A variable that starts as nil, once, and has the name of a target, is that target. Every `return` sets it right.
  const isDeclaredOnce = (own: string) => declared.indexOf(own) === declared.lastIndexOf(own)
  const bare = declares && LAST_RETURN.test(body) ? namesIn(code.replace(LOOPS, ''), BARE_LOCALS) : []
  const shared = targets.filter((target) => bare.includes(`${target}_${name}`) && isDeclaredOnce(target))
  for (const target of shared) code = code.replace(new RegExp(`\\b${target}_${name}\\b`, 'g'), target)
  code = withoutBareLocals(code, shared)

  const isNil = (target: string) => declares && !shared.includes(target)
  code = code.replace(
    RETURN,
    (_, list: string, end = '') => `${assigning(targets, itemsOf(list), isNil)} break${end}`,
  )
  return `${declares ? declaring(targets) : ''}repeat\n${code.replace(/ break\n$/, '\n')}until true`
}

/** Assigns one at a time unless a result needs a target's old value: Lua copies a list twice. */
function assigning(targets: string[], results: string[], isNil: (target: string) => boolean): string {
  const changes = targets
    .map((target, i) => ({ target, result: results[i] ?? 'nil' }))
    .filter(({ target, result }) => result !== target && !(result === 'nil' && isNil(target)))
  const needsOld = changes.some(({ target }, i) =>
    changes.slice(i + 1).some(({ result }) => result.match(TOKEN)!.includes(target)),
  )
  const mayGiveMore = results.length < targets.length && results.at(-1)!.endsWith(')')
  const hasSpareCall = results.slice(targets.length).some((result) => CALL.test(result))
  if (needsOld || mayGiveMore || hasSpareCall) return `${targets.join(', ')} = ${results.join(', ')}`
  return changes.map(({ target, result }) => `${target} = ${result}`).join(' ')
}

const namesIn = (code: string, lists: RegExp) =>
  [...code.matchAll(lists)].flatMap(([, list]) => itemsOf(list!))

/** Splits a list at the commas that are not in brackets. */
function itemsOf(list: string): string[] {
  const items: string[] = []
  let depth = 0
  for (const piece of list ? list.split(',') : []) {
    items.push(depth > 0 ? `${items.pop()},${piece}` : piece.trimStart())
    depth += piece.split('(').length - piece.split(')').length
  }
  return items
}

const cannotInline = (name: string) => new Error(`headgate: a call of ${name} cannot be inlined`)
