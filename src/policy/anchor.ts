import type { TimeZone } from './time-zone.js'

/** The start of one period, from which all others are counted. */
export interface Anchor {
  readonly instantMs: number
  readonly wallMs: number
}

export const ANCHOR_FIX = "use a Date, or ISO text such as '2026-01-31' or '2026-01-31T09:00:00Z'"

/** Also as SQL databases write it: with a space for the T, and an offset in whole hours. */
const ISO = /^(\d{4}-\d\d-(\d\d))(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)(?:(Z)|([+-]\d\d):?(\d\d)?)?)?$/
const EARLIEST_MS = Date.UTC(1900, 0)
const LATEST_MS = Date.UTC(10_000, 0)

/** The time of a Date, also of one from another realm, as under Jest. */
export function timeOf(value: unknown): number | undefined {
  return typeof (value as Date | undefined)?.getTime === 'function' ? (value as Date).getTime() : undefined
}

/** Undefined for what is no anchor. Text without an offset is a wall time in `zone`. */
export function parseAnchor(given: unknown, zone: TimeZone): Anchor | undefined {
  if (typeof given !== 'string') return atInstant(timeOf(given), zone)
  const [, date, day, time = '00:00', utc, hours, minutes = '00'] = ISO.exec(given) ?? []
  // Date.parse would take 30 February for a day in March.
  if (!date || (Number(day) > 28 && new Date(date).getUTCDate() !== Number(day))) return
  const ms = Date.parse(`${date}T${time}${hours ? `${hours}:${minutes}` : 'Z'}`)
  if (utc || hours) return atInstant(ms, zone)
  return isInRange(ms) ? { instantMs: zone.instantAt(ms), wallMs: ms } : undefined
}

function atInstant(instantMs: number | undefined, zone: TimeZone): Anchor | undefined {
  if (instantMs === undefined || !isInRange(instantMs)) return
  return { instantMs, wallMs: zone.wallTimeAt(instantMs) }
}

export const isInRange = (ms: number) => ms >= EARLIEST_MS && ms < LATEST_MS
