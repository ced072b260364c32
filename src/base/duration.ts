import ms from 'ms'
import { invalid } from './errors.js'

/** Text with a unit, such as `'500ms'`, `'10s'`, `'1 minute'` or `'1d'`. */
export type Duration = string

export const MINUTE_MS = 60_000
export const DAY_MS = 86_400_000
export const MAX_DURATION_MS = 366 * DAY_MS

/** Whole milliseconds, or undefined for what is no duration. `'60'` and `'1M'` are none: their unit is a guess. */
export function parseDuration(text: unknown): number | undefined {
  if (typeof text !== 'string' || !/[a-z]$/i.test(text) || /[\d ]M$/.test(text)) return undefined
  const value: number | undefined = ms(text as ms.StringValue)
  return value === undefined ? undefined : Math.round(value)
}

const isWithin = (value: number | undefined, minMs: number, maxMs: number): value is number =>
  value !== undefined && value >= minMs && value <= maxMs

export function isDuration(text: unknown, minMs: number, maxMs: number): boolean {
  return isWithin(parseDuration(text), minMs, maxMs)
}

export function durationAdvice(minMs: number, maxMs: number): string {
  return `use text with a unit, such as '10s' or '1 minute', from ${ms(minMs)} to ${ms(maxMs)}`
}

/** The duration that a user wrote for the option `name`. */
export function toMs(name: string, text: unknown, minMs = 1, maxMs = MAX_DURATION_MS): number {
  const value = parseDuration(text)
  if (!isWithin(value, minMs, maxMs)) throw invalid(name, text, durationAdvice(minMs, maxMs))
  return value
}
