// Redis's Lua has no optimizer, so it spends an instruction on every copy of a variable. These spare it some.

const DECLARABLE = /^(?: *local [\w, ]+\n)? *([\w, ]+)( = .*) --@declare$/gm
/** Each ends at the start of a line. */
const FUNCTION = /\bfunction\b.*?^end$/gms
const ALIAS = /^ *local (\w+) = (.*) --@alias\n/m
/** Variables that start as nil, as the results of an inlined call do. */
export const BARE_LOCALS = /^ *local (\w+(?:, \w+)*)\n/gm

/**
 * Declares the variables of an assignment that is marked `--@declare` right there, where a call leaves its results,
 * unless a function shares one of them. Only the rest of that block may read them. A bare `local` on the line before
 * is for the other case, and is dropped.
 */
export function withDeclarations(source: string): string {
  const shared = new Set(source.match(FUNCTION)?.join('\n').match(/\w+/g))
  return source.replace(DECLARABLE, (text, names: string, values) =>
    names.split(', ').some((name) => shared.has(name)) ? text : `local ${names}${values}`,
  )
}

/**
 * Makes each variable that is marked `--@alias` another name for its value: a sum, which Lua then works out once, or an
 * outer variable, which then takes what is assigned. A bare `local` does not declare such a name anew.
 */
export function withAliasesResolved(source: string): string {
  const [line, name, value] = ALIAS.exec(source) ?? []
  if (!line) return source
  const resolved = withoutBareLocals(source.replace(line, ''), [name!]).replace(
    new RegExp(`\\b${name}\\b`, 'g'),
    /\W/.test(value!) ? `(${value})` : value!,
  )
  return withAliasesResolved(resolved)
}

export const declaring = (names: string[]) => (names.length > 0 ? `local ${names.join(', ')}\n` : '')

export const withoutBareLocals = (code: string, names: readonly string[]) =>
  code.replace(BARE_LOCALS, (_, list: string) =>
    declaring(list.split(', ').filter((own) => !names.includes(own))),
  )
