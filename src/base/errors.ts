/** Where a connection string or a password is likely to be put, rightly or not. */
const SECRET_PLACE =
  /(^|\.)\w*(redis|valkey|url|uri|store|client|connection\w*|host|pass(word)?|secret|auth)$/i

/** The error for something a user gave us: it names the place, the value and the fix. */
export function invalid(place: string, value: unknown, fix: string): TypeError {
  return new TypeError(
    `headgate: ${printable(`${place} is ${show(value, SECRET_PLACE.test(place))}: ${fix}`)}`,
  )
}

/** What was thrown, in words. A refused connection to `localhost` has a code but no message. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  return (error.message || ('code' in error ? String(error.code) : error.name)).replace(/^headgate: /, '')
}

/** Escapes whatever could move the cursor, reorder text or start a new line in a log or terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu,
    (char) => `\\u{${char.codePointAt(0)!.toString(16)}}`,
  )
}

/** Whether the text looks like a connection string, however it is misspelt. */
export function mayHoldPassword(text: string): boolean {
  return /(redis|valkey)s?:\/|:\S*@|password=/i.test(text.slice(0, 1000))
}

function show(value: unknown, secret: boolean): string {
  if (value === undefined) return 'missing'
  if (typeof value === 'string') {
    // In a mistyped connection string the password can be anywhere, so only the scheme is shown.
    const start = value.slice(0, 1000)
    const hidden = (secret && value !== '') || mayHoldPassword(start)
    const text = hidden ? `${/^\w+:\/\//.exec(start)?.[0] ?? ''}***` : start
    return `'${text.length > 80 ? `${text.slice(0, 80)}…` : text}'`
  }
  if (typeof value === 'function') return 'a function'
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'an invalid Date' : value.toISOString()
  if (Array.isArray(value)) return value.length > 0 ? 'a list' : 'an empty list'
  return typeof value === 'object' && value !== null ? 'an object' : String(value)
}

/** Puts words before a place in the options, but after the endpoint with which a route's starts: "on GET /a, ". */
export const partOf = (words: string, place: string) => place.replace(/^(?:on .*?, )?/, `$&${words} `)
