import { MAX_LINE_LENGTH } from './lines.js'

/** What one line of a log says. Other fields are attributes of the caller. */
export interface Fields {
  /** In milliseconds. */
  time: number
  [field: string]: unknown
}

export const FORMATS =
  'the common and combined log formats of nginx and Apache, and JSON lines with time, ip, method, url and status'

/**
 * The start of the common format, which the combined format and most custom ones share:
 * `client ident user [time] "request" status`. Quotes in the request are escaped.
 */
const COMMON = /^(.{5,1024}?) \[([^\]]{19,40})\] "([^"\\]*(?:\\.[^"\\]*)*)" (\S+)/
/**
 * The client and the user. An ident is nearly always a hyphen, so the client is found by that, whatever a virtual
 * host, syslog or a container has put before it.
 */
const CALLER = /^(.+?) - (.+)$/
const CALLER_WITH_IDENT = /^(?:[^\s:]+:\d+ )?(\S+) \S+ (.+)$/
const REQUEST = /^([A-Z][A-Z-]*) (.+?)(?: HTTP\/[\d.]+)?$/
const COMMON_TIME = /^(\d\d?)\/([a-z]{3})\/(\d{4}):(\d\d:\d\d:\d\d(?:\.\d+)?) ([+-]\d{4})$/i
const ZONED_ISO_TIME = /^[\d-]{10}T[\d:.]+(?:Z|[+-]\d\d:\d\d)$/
const ISO_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?) ?(Z|[+-]\d\d:?\d\d)?$/i
/** A count since 1970 is in the unit that puts it between 1973 and 5138. */
const EARLIEST_MS = 1e11
const LATEST_MS = 1e14

/** The fields of a line that is not blank, or why it cannot be read. */
export function parseLine(line: string): Fields | string {
  if (line.length > MAX_LINE_LENGTH) return 'it is longer than 64 kB'
  const text = line.trim()
  const fields = text[0] === '{' ? parseJson(text) : parseCommon(text)
  if (typeof fields === 'string') return fields
  return Number.isNaN(fields.time)
    ? 'it has no `time` such as 2026-03-01T12:00:00Z or 01/Mar/2026:12:00:00 +0000'
    : fields
}

function parseCommon(text: string): Fields | string {
  const parts = COMMON.exec(text)
  const caller = parts && (CALLER.exec(parts[1]!) ?? CALLER_WITH_IDENT.exec(parts[1]!))
  if (!parts || !caller) return 'it is in no known format'
  const request = REQUEST.exec(parts[3]!)
  if (!request) return 'it holds no HTTP request'
  // Apache writes an empty user as two quotes.
  const user = caller[2] === '""' ? undefined : caller[2]
  return {
    time: commonTimeOf(parts[2]!),
    ip: lastField(caller[1]!),
    user,
    method: request[1],
    url: request[2],
    status: Number(parts[4]),
  }
}

/** A list of forwarded addresses is one field, though it has spaces. */
function lastField(text: string): string {
  return text.includes(' ') ? text.trimEnd().replaceAll(', ', ',').split(/\s/).at(-1)! : text
}

function parseJson(text: string): Fields | string {
  try {
    let fields = JSON.parse(text)
    if (Object.values(fields).some(isRounded)) fields = JSON.parse(text, textIfLong)
    fields.time = timeOf(fields.time)
    return fields
  } catch {
    return 'it is not valid JSON'
  }
}

/** As numbers, two 64-bit ids could become one. */
const isRounded = (value: unknown) => typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER
const textIfLong = (_: string, value: unknown, { source = '' }: { source?: string } = {}) =>
  /^-?\d{16,}$/.test(source) ? source : value

/** Few lines of the common format have a second that no recent line had. */
const recentTimes = new Map<string, number>()
const MAX_RECENT_TIMES = 200

function commonTimeOf(written: string): number {
  let time = recentTimes.get(written)
  if (time === undefined) {
    if (recentTimes.size >= MAX_RECENT_TIMES) recentTimes.clear()
    time = timeOf(written)
    recentTimes.set(written, time)
  }
  return time
}

/** NaN for what is no time. `Date.parse` gets only forms that have one meaning, and never uses the local zone. */
function timeOf(written: unknown): number {
  if (typeof written === 'number') return sinceEpoch(written)
  if (typeof written !== 'string') return Number.NaN
  const text = written.trim()
  if (ZONED_ISO_TIME.test(text)) return Date.parse(text)
  const iso = ISO_TIME.exec(text)
  if (iso) return Date.parse(`${iso[1]}T${iso[2]!.replace(',', '.')}${iso[3] ?? 'Z'}`)
  const common = COMMON_TIME.exec(text)
  return common ? Date.parse(common.slice(1).join(' ')) : sinceEpoch(Number(text))
}

/** From seconds, milliseconds, microseconds or nanoseconds. */
function sinceEpoch(count: number): number {
  const times = [count * 1e3, count, count / 1e3, count / 1e6]
  return Math.round(times.find((time) => time >= EARLIEST_MS && time < LATEST_MS) ?? Number.NaN)
}
