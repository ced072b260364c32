import { detached } from '../base/detached.js'
import { DAY_MS } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import type { Calendar } from '../core/algorithms/algorithm.js'
import type { Period } from '../core/check.js'
import { ANCHOR_FIX, type Anchor, parseAnchor, timeOf } from './anchor.js'
import { TIME_ZONE_FIX, type TimeZone, timeZoneNamed } from './time-zone.js'

/** How long each period is: in months where those are given, else in days. For months, `days` is the average. */
const LENGTHS = {
  day: { days: 1, months: 0 },
  week: { days: 7, months: 0 },
  month: { days: 365.2425 / 12, months: 1 },
  year: { days: 365.2425, months: 12 },
}

export const PERIODS = Object.keys(LENGTHS) as Period[]
export const isPeriod = (window: unknown): window is Period => PERIODS.includes(window as Period)

/** Midnight on a Monday that was the first of January, so it starts a period of every length. */
const DEFAULT_ANCHOR = '2001-01-01'

/** The periods that follow from one anchor in one zone. */
class PeriodCalendar implements Calendar {
  readonly #anchorMs: number
  readonly #anchorWallMs: number
  // Two periods in a row, since a check on Redis asks for the end of this one and of the next.
  #startMs = Number.NaN
  #middleMs = Number.NaN
  #endMs = Number.NaN

  constructor(
    private readonly length: (typeof LENGTHS)[Period],
    private readonly zone: TimeZone,
    anchor: Anchor,
  ) {
    this.#anchorMs = anchor.instantMs
    this.#anchorWallMs = anchor.wallMs
  }

  /** The end of the period that holds this instant. */
  endAfter(nowMs: number): number {
    if (!(nowMs >= this.#startMs && nowMs < this.#endMs)) this.#moveTo(nowMs)
    return nowMs < this.#middleMs ? this.#middleMs : this.#endMs
  }

  #moveTo(nowMs: number): void {
    // Just past the two periods, keep the later one: it may still be the current one.
    const heldMs = nowMs === this.#endMs ? nowMs - 1 : nowMs
    let index = Math.floor((heldMs - this.#anchorMs) / (this.length.days * DAY_MS))
    let startMs = this.#startOf(index)
    while (startMs > heldMs) startMs = this.#startOf(--index)
    let middleMs = this.#startOf(++index)
    while (middleMs <= heldMs) [startMs, middleMs] = [middleMs, this.#startOf(++index)]
    let endMs = this.#startOf(++index)
    // A zone that moves across the date line skips a whole day.
    if (endMs === middleMs) endMs = this.#startOf(++index)
    this.#startMs = startMs
    this.#middleMs = middleMs
    this.#endMs = endMs
  }

  /** The start of the period that comes `index` periods after the anchor's. */
  #startOf(index: number): number {
    if (index === 0) return this.#anchorMs
    const { days, months } = this.length
    const wallMs = this.#anchorWallMs
    return this.zone.instantAt(months ? addMonths(wallMs, index * months) : wallMs + index * days * DAY_MS)
  }
}

/** A month that is too short for the day gives its last. */
function addMonths(wallMs: number, months: number): number {
  const date = new Date(wallMs)
  const day = date.getUTCDate()
  const movedMs = date.setUTCMonth(date.getUTCMonth() + months)
  return date.getUTCDate() === day ? movedMs : date.setUTCDate(0)
}

/** At about 250 bytes each. When there are more, all are forgotten: making one again takes two microseconds. */
const MAX_CALENDARS = 200_000

/** The calendars of one rule's callers, for one length of period. */
export class Calendars {
  readonly #byZone = new Map<unknown, Map<unknown, PeriodCalendar>>()
  #size = 0

  constructor(
    private readonly period: Period,
    private readonly rule: string,
  ) {}

  /** Throws for a bad anchor or zone. One that is missing means the default. */
  get(anchor: unknown, timeZone: unknown): Calendar {
    // A number is no anchor, and must not find the calendar of a Date.
    const key =
      typeof anchor === 'object' ? (timeOf(anchor) ?? anchor) : typeof anchor === 'number' ? NaN : anchor
    return this.#byZone.get(timeZone)?.get(key) ?? this.#add(key, anchor, timeZone)
  }

  #add(key: unknown, givenAnchor: unknown, timeZone: unknown): PeriodCalendar {
    const zone = timeZoneNamed(isMissing(timeZone) ? 'UTC' : timeZone)
    if (!zone) throw invalid(`the timeZone of rule '${this.rule}'`, timeZone, TIME_ZONE_FIX)
    const anchor = parseAnchor(isMissing(givenAnchor) ? DEFAULT_ANCHOR : givenAnchor, zone)
    if (!anchor) throw invalid(`the anchor of rule '${this.rule}'`, givenAnchor, ANCHOR_FIX)

    if (++this.#size > MAX_CALENDARS) {
      this.#byZone.clear()
      this.#size = 1
    }
    if (!this.#byZone.has(timeZone)) this.#byZone.set(kept(timeZone), new Map())
    const calendar = new PeriodCalendar(LENGTHS[this.period], zone, anchor)
    this.#byZone.get(timeZone)!.set(kept(key), calendar)
    return calendar
  }
}

const isMissing = (value: unknown) => value === undefined || value === null || value === ''
const kept = (key: unknown) => (typeof key === 'string' ? detached(key) : key)
