import { detached } from '../base/detached.js'
import { DAY_MS } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import type { Calendar } from '../core/algorithms/algorithm.js'
import type { Period } from '../core/check.js'
import { isAbsent } from '../core/subject.js'
import { ANCHOR_FIX, type Anchor, isInRange, parseAnchor, timeOf } from './anchor.js'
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
  readonly anchorMs: number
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
    this.anchorMs = anchor.instantMs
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
    let index = Math.floor((heldMs - this.anchorMs) / (this.length.days * DAY_MS))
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
    if (index === 0) return this.anchorMs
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
/** There are about 600 names, but each can be written in any mix of cases. */
const MAX_ZONE_NAMES = 5000
/** Below 2^30. Being prime, it spreads anchors that are whole seconds or days. */
const KEY_PRIME = 1_073_741_789

/** The calendars that have been asked for a period in one zone, by anchor. */
interface InZone {
  readonly zone: TimeZone
  readonly byAnchor: Map<string | number, PeriodCalendar>
}

/** The calendar of a Date, which is looked up only when it is asked: in process, only a new count does that. */
class DeferredCalendar implements Calendar {
  #found: Calendar | undefined

  constructor(
    private readonly calendars: Calendars,
    private readonly inZone: InZone,
    private readonly anchorMs: number,
  ) {}

  endAfter(nowMs: number): number {
    this.#found ??= this.calendars.at(this.inZone, this.anchorMs)
    return this.#found.endAfter(nowMs)
  }
}

/** The calendars of one rule's callers, for one length of period. */
export class Calendars {
  readonly #byZone = new Map<unknown, InZone>()
  #size = 0

  constructor(
    private readonly period: Period,
    private readonly rule: string,
  ) {}

  /** Throws for a bad anchor or zone. One that is missing means the default. */
  get(anchor: unknown, timeZone: unknown): Calendar {
    const inZone = this.#byZone.get(timeZone) ?? this.#addZone(timeZone)
    const ms = timeOf(anchor)
    if (ms !== undefined && isInRange(ms)) return new DeferredCalendar(this, inZone, ms)

    const given = isAbsent(anchor) ? DEFAULT_ANCHOR : anchor
    const known = typeof given === 'string' && inZone.byAnchor.get(given)
    if (known) return known
    const parsed = parseAnchor(given, inZone.zone)
    if (!parsed) throw invalid(`the anchor of rule '${this.rule}'`, anchor, ANCHOR_FIX)
    return this.#add(inZone, detached(given as string), parsed)
  }

  at(inZone: InZone, instantMs: number): Calendar {
    // A Map holds a small integer in place, where a whole time costs a cache miss for each key that it compares.
    const key = (instantMs % KEY_PRIME) | 0
    const known = inZone.byAnchor.get(key)
    if (known?.anchorMs === instantMs) return known
    return this.#add(inZone, key, { instantMs, wallMs: inZone.zone.wallTimeAt(instantMs) })
  }

  #addZone(name: unknown): InZone {
    const zone = timeZoneNamed(isAbsent(name) ? 'UTC' : name)
    if (!zone) throw invalid(`the timeZone of rule '${this.rule}'`, name, TIME_ZONE_FIX)
    if (this.#byZone.size >= MAX_ZONE_NAMES) this.#forgetAll()
    const inZone = { zone, byAnchor: new Map() }
    this.#byZone.set(typeof name === 'string' ? detached(name) : name, inZone)
    return inZone
  }

  #add({ zone, byAnchor }: InZone, key: string | number, anchor: Anchor): PeriodCalendar {
    if (!byAnchor.has(key) && ++this.#size > MAX_CALENDARS) this.#forgetAll()
    const calendar = new PeriodCalendar(LENGTHS[this.period], zone, anchor)
    byAnchor.set(key, calendar)
    return calendar
  }

  #forgetAll(): void {
    this.#byZone.clear()
    this.#size = 0
  }
}
