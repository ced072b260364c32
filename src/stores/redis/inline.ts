// Redis runs a script from the top on every call, so a function is made anew each time, with a cell for every
// variable that it shares. For a lone check that was a fifth of the script's time, and calls were a tenth of a batch's.

const DEFINITION = /^ *--@inline\n *(?:local )?function (\w+)\((.*)\)\n((?:.*\n)*?)end\n/m

/**
 * Puts the body of each Lua function that follows an `--@inline` line in the place of its calls.
 *
 * The function must close with an `end` at the start of a line, and have no `return` in a loop or over several
 * lines. A call must be a whole statement on one line: `f(x)`, `a, b = f(x)` or `local a, b = f(x)`.
 */
export function withCallsInlined(source: string): string {
  const found = DEFINITION.exec(source)
  if (!found) return source
  const [definition, name, parameters, body] = found as string[] as [string, string, string, string]
  const call = new RegExp(`^ *(?:(local )?([\\w, ]+) = )?${name}\\((.*)\\)$`, 'gm')
  const rest = source.replace(definition, '').replace(call, (_, local = '', targets = '', args) => {
    const results = targets ? targets.split(',').map((_: string, i: number) => `${name}${i}`) : []
    return [
      results.length > 0 ? `local ${results}` : '',
      'repeat',
      parameters && `local ${parameters} = ${args}`,
      results.length > 0 ? body.replace(/\breturn (.*?)( end)?$/gm, `${results} = $1 break$2`) : body,
      'until true',
      results.length > 0 ? `${local}${targets} = ${results}` : '',
    ].join('\n')
  })
  if (new RegExp(`\\b${name}\\(`).test(rest)) throw new Error(`headgate: a call of ${name} cannot be inlined`)
  return withCallsInlined(rest)
}
