// How an endpoint may be written, in `routes` and in conditions.

/** What stands for a parameter in a shape. No pattern holds it, as some hold a colon. */
export const PARAMETER = '\0'
export const WILDCARD = '*'

const METHODS =
  'GET|POST|PUT|PATCH|DELETE|OPTIONS|TRACE|QUERY|SEARCH|REPORT|COPY|MOVE|LOCK|UNLOCK|PURGE|PROPFIND|PROPPATCH|MKCOL|MKCALENDAR'
const PATTERN = `(?:(?:${METHODS}) )?/[^\\s*]*(?:\\*\\w*\\}?)?`
/** Any text that is not a pattern gone wrong, such as 'get /users', 'GET users' or 'users/:id'. */
const OPERATION = `(?!(?:${METHODS}|HEAD)\\s|.*(?:\\s/|/:|://))[^\\s/*][^*]*`

export const ENDPOINT = new RegExp(`^(?:${PATTERN}|${OPERATION})$`)
export const ENDPOINT_FIX =
  "write it like 'GET /users/:id', '/admin/*' or 'report.export': the method in capitals or left out, GET for HEAD, and * only at the end of a path"

const OPTIONAL_PART = /\{([^{}]*)\}|(\/:\w+(?:\([^)]*\))?)\?/
const MAX_OPTIONAL_PARTS = 6

/** How to fix a pattern that has the right form but could match nothing. */
export function patternProblem(endpoint: string): string | undefined {
  const [, pattern] = splitEndpoint(endpoint)
  if (!pattern.startsWith('/')) return
  if (/\/(?:\{\w+\}|<[\w:]+>|\[[.\w]+\])(?:\/|$)/.test(pattern)) return "write a parameter as ':name'"
  if (/#|\?[\w-]+=/.test(pattern)) return 'leave out the query: only the path is matched'
  const optionalParts = pattern.split(/[{?]/).length - 1
  return optionalParts > MAX_OPTIONAL_PARTS ? `use at most ${MAX_OPTIONAL_PARTS} optional parts` : undefined
}

/** An operation's name has no method, and is all of the second part. */
export function splitEndpoint(endpoint: string): [method: string, pattern: string] {
  const space = endpoint.startsWith('/') ? -1 : endpoint.indexOf(' /')
  return [endpoint.slice(0, Math.max(0, space)), endpoint.slice(space + 1)]
}

export const isOperation = (endpoint: string) => !splitEndpoint(endpoint)[1].startsWith('/')

/** Whether a pattern spells a colon that starts no parameter. */
export const escapesColon = (pattern: string) => /[:\\]:/.test(pattern)

/** A pattern without the names of its parameters or their constraints. `::` and `\:` are a colon. */
export function shapeOf(pattern: string): string {
  return pattern
    .replace(/[:\\]:|:\w+(\([^)]*\))?/g, (part) => (part[1] === ':' ? ':' : PARAMETER))
    .replace(/\{?\*\w*\}?$/, WILDCARD)
}

/** The pattern with and without each optional part: `/:id?`, or `{/:id}` as Express 5 writes it. */
export function variantsOf(pattern: string): string[] {
  if (!OPTIONAL_PART.test(pattern)) return [pattern || '/']
  return ['$1$2', ''].flatMap((part) => variantsOf(pattern.replace(OPTIONAL_PART, part)))
}

/** Whether a segment fits a shape with parameters in it, as `a.json` fits `:name.json`. It never backtracks. */
export function fitsShape(segment: string, shape: string): boolean {
  if (shape === PARAMETER || shape === WILDCARD) return true
  const open = shape.endsWith(WILDCARD)
  const [first, ...others] = (open ? shape.slice(0, -1) : shape).split(PARAMETER)
  if (!segment.startsWith(first!)) return false
  let end = first!.length
  for (const [i, text] of others.entries()) {
    const start =
      i === others.length - 1 && !open ? segment.lastIndexOf(text) : segment.indexOf(text, end + 1)
    if (start <= end) return false
    end = start + text.length
  }
  return open || end === segment.length
}
