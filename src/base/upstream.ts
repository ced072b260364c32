import { parseDuration } from './duration.js'

// What another server's response says about its rate limits.

/** Headers as `fetch` gives them, or an object by name, as node:http and most clients give them. */
export type UpstreamHeaders = Iterable<readonly [string, unknown]> | Readonly<Record<string, unknown>>

/** One of the upstream's limits. */
interface Quota {
  remaining?: number
  resetMs?: number
}

/** Such as `x-ratelimit-reset`, `ratelimit-remaining`, `x-ratelimit-reset-tokens` and `acme-ratelimit-tokens-reset`. */
const QUOTA_FIELD = /^(.*rate-?limit.*)-(remaining|reset-after|reset)(-.+)?$/
const NUMBER = /^\d+(\.\d+)?$/
/** As in `6m0s`. */
const DURATION_PART = /\d{1,9}(?:\.\d{1,9})?(?:ms|[smhd])/g
/** As a delay this would be 31 years, so a number from here on is a Unix time. */
const FIRST_UNIX_SECONDS = 1e9

/**
 * How long the upstream wants to be left alone: `Retry-After` on a failure, or else until every limit that
 * has nothing left is reset. 0 if it does not say.
 */
export function upstreamWaitMs(status: number | undefined, headers: UpstreamHeaders): number {
  const fields = fieldsOf(headers)
  // A point in time is on the upstream's clock, which may differ from this one.
  const nowMs = parseDate(fields.get('date') ?? '') ?? Date.now()
  // On a 202 or a redirect, it says when to look for the result.
  const retryAfterMs = status === undefined || status >= 400 ? retryAfterIn(fields, nowMs) : undefined
  if (retryAfterMs !== undefined) return retryAfterMs

  const spent = [...separateQuotas(fields, nowMs), ...listedQuotas(fields.get('ratelimit') ?? '')].filter(
    ({ remaining }) => (remaining === undefined ? status === 429 : remaining < 1),
  )
  return Math.max(0, ...spent.map(({ resetMs = 0 }) => resetMs))
}

function fieldsOf(headers: UpstreamHeaders): Map<string, string> {
  const entries = Symbol.iterator in headers ? [...headers] : Object.entries(headers)
  return new Map(entries.map(([name, value]) => [name.toLowerCase(), String(value).trim()]))
}

function retryAfterIn(fields: Map<string, string>, nowMs: number): number | undefined {
  const exact = fields.get('retry-after-ms') ?? ''
  return NUMBER.test(exact) ? Math.ceil(Number(exact)) : msUntil(fields.get('retry-after') ?? '', nowMs)
}

/** Limits with a header for each figure: `x-ratelimit-*` and its relatives, and IETF drafts up to 6. */
function separateQuotas(fields: Map<string, string>, nowMs: number): Iterable<Quota> {
  const quotas = new Map<string, Quota>()
  for (const [name, value] of fields) {
    const [, start, figure, end = ''] = QUOTA_FIELD.exec(name) ?? []
    if (!figure) continue
    const quota = quotas.get(start + end) ?? {}
    quotas.set(start + end, quota)
    if (figure === 'remaining') quota.remaining = numberIn(value)
    else if (figure === 'reset-after') quota.resetMs = msUntil(value, nowMs) ?? quota.resetMs
    else quota.resetMs ??= msUntil(value, nowMs)
  }
  return quotas.values()
}

/** The `RateLimit` field: `remaining=0, reset=30` in draft 7, then `"name";r=0;t=30`, then `"name";a=0;w=30`. */
function listedQuotas(field: string): Quota[] {
  const withoutNames = field.replace(/"(?:[^"\\]|\\.)*"/g, '')
  const members = /\bremaining=/.test(withoutNames) ? [withoutNames] : withoutNames.split(',')
  return members.map((member) => ({
    remaining: numberIn(/\b(?:r|a|remaining)=(\d+)/.exec(member)?.[1]),
    resetMs: Number(/\b(?:t|w|reset)=(\d+)/.exec(member)?.[1] ?? 0) * 1000,
  }))
}

function numberIn(text = ''): number | undefined {
  const number = Number.parseFloat(text)
  return Number.isNaN(number) ? undefined : number
}

/** Reads seconds, a duration, a Unix time in seconds or milliseconds, or a date. What is past gives 0. */
function msUntil(text: string, nowMs: number): number | undefined {
  if (NUMBER.test(text)) {
    const number = Number(text)
    if (number < FIRST_UNIX_SECONDS) return Math.ceil(number * 1000)
    return Math.max(0, Math.ceil(number < FIRST_UNIX_SECONDS * 1000 ? number * 1000 : number) - nowMs)
  }
  const parts = text.match(DURATION_PART)
  if (parts?.join('') === text) return parts.reduce((sum, part) => sum + parseDuration(part)!, 0)
  const dateMs = parseDate(text)
  return dateMs === undefined ? undefined : Math.max(0, dateMs - nowMs)
}

function parseDate(text: string): number | undefined {
  // Date.parse would find a date even in '-5'.
  if (!/\d\d:\d\d:\d\d/.test(text)) return undefined
  // A date that names no zone, as in the oldest of HTTP's three formats, would be read as local time.
  const zone = /:\d\d \d{4}$/.test(text) ? ' GMT' : /\d\d:\d\d:[\d.]+$/.test(text) ? 'Z' : ''
  const ms = Date.parse(text + zone)
  return Number.isNaN(ms) ? undefined : ms
}
