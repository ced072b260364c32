import type { IANAZone } from 'luxon'
import { DAY_MS, MINUTE_MS } from '../base/duration.js'
import { luxon } from '../base/on-demand.cjs'

/** A wall time is what a zone's clocks show, written as the milliseconds at which clocks in UTC show the same. */
export interface TimeZone {
  wallTimeAt(instantMs: number): number
  /** A time that clocks show twice is the first. One that they skip comes later by the length of the skip. */
  instantAt(wallMs: number): number
}

export const UTC: TimeZone = { wallTimeAt: (instantMs) => instantMs, instantAt: (wallMs) => wallMs }

export const TIME_ZONE_FIX = "use an IANA name, such as 'Europe/Berlin' or 'UTC'"

/** Leaves out offsets, which only some runtimes take, and abbreviations: they read 'BST' as Bangladesh. */
const NAME = /^(?![a-z]{3}$)[a-z][\w+/-]{1,63}$/

/** By name in lower case, so there are a few hundred at most. */
const zones = new Map([
  ['utc', UTC],
  ['etc/utc', UTC],
  ['gmt', UTC],
])

/** Undefined for what is no IANA name. Any zone but UTC loads the library. */
export function timeZoneNamed(given: unknown): TimeZone | undefined {
  if (typeof given !== 'string') return
  const name = given.toLowerCase()
  if (!zones.has(name) && NAME.test(name) && luxon().IANAZone.isValidZone(name)) {
    zones.set(name, new NamedZone(luxon().IANAZone.create(name)))
  }
  return zones.get(name)
}

/** No zone has changed its offset and changed it back in less than six days. */
const SAMPLE_MS = 4 * DAY_MS
const FIRST_SAMPLE_MS = Date.UTC(2000, 0)
const SAMPLES = Math.ceil((Date.UTC(2100, 0) - FIRST_SAMPLE_MS) / SAMPLE_MS)
const NOT_SAMPLED = 0x7fff

/** The library takes several microseconds an answer, so it is asked only near a change of offset. */
class NamedZone implements TimeZone {
  readonly #offsetsInMinutes = new Int16Array(SAMPLES).fill(NOT_SAMPLED)

  constructor(private readonly zone: IANAZone) {}

  wallTimeAt(instantMs: number): number {
    const minutes = this.#steadyOffset(instantMs, instantMs) ?? this.zone.offset(instantMs)
    return instantMs + Math.round(minutes * MINUTE_MS)
  }

  instantAt(wallMs: number): number {
    const minutes = this.#steadyOffset(wallMs - DAY_MS, wallMs + DAY_MS)
    if (minutes !== undefined) return wallMs - minutes * MINUTE_MS
    const inUtc = luxon().DateTime.fromMillis(wallMs, { zone: 'utc' })
    const readings = inUtc.setZone(this.zone, { keepLocalTime: true }).getPossibleOffsets()
    return Math.min(...readings.map((reading) => reading.toMillis()))
  }

  /** The offset in minutes, if the samples show that it does not change between two instants. */
  #steadyOffset(fromMs: number, toMs: number): number | undefined {
    const first = Math.floor((fromMs - FIRST_SAMPLE_MS) / SAMPLE_MS)
    const last = Math.floor((toMs - FIRST_SAMPLE_MS) / SAMPLE_MS) + 1
    if (first < 0 || last >= SAMPLES) return
    const minutes = this.#sample(first)
    for (let i = first + 1; i <= last; i++) if (this.#sample(i) !== minutes) return
    return minutes
  }

  #sample(index: number): number {
    if (this.#offsetsInMinutes[index] === NOT_SAMPLED) {
      this.#offsetsInMinutes[index] = this.zone.offset(FIRST_SAMPLE_MS + index * SAMPLE_MS)
    }
    return this.#offsetsInMinutes[index]!
  }
}
