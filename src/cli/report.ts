import { DAY_MS } from '../base/duration.js'
import { printable } from '../base/errors.js'

/** What a command has to say, for `--json` and for people. */
export interface Report {
  readonly data: unknown
  /** Safe to print already. */
  readonly lines: readonly string[]
  /** For standard error. */
  readonly notes?: readonly string[]
  /** The notes say what `data` leaves out, so they are printed with `--json` too. */
  readonly notesAddToData?: boolean
  readonly failed?: boolean
}

/** JSON in which no character can act on a terminal. */
export function jsonText(data: unknown): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  return JSON.stringify(data, null, 2).replace(/[^\n -~]/gu, (char) =>
    printable(char) === char ? char : char.split('').map(escaped).join(''),
  )
}

export const ruleText = ({ rule, dryRun }: { rule: string; dryRun?: boolean }) =>
  dryRun ? `${rule} (dry run)` : rule

export const numberText = (number: number) => number.toLocaleString('en-US')

/** `noun` takes an s for its plural. */
export const countText = (count: number, noun: string) =>
  `${numberText(count)} ${noun}${count === 1 ? '' : 's'}`

/** A share that is not zero never shows as zero. */
export function shareText(part: number, whole: number): string {
  const percent = (part / whole) * 100
  return part > 0 && percent < 0.01 ? '<0.01%' : `${Number(percent.toFixed(2))}%`
}

const UNITS = [
  ['d', DAY_MS],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
] as const

/** In its two largest units, such as `1h 29m`: one alone would be up to half an hour off. */
export function durationText(ms: number): string {
  const first = UNITS.findIndex(([, size]) => ms >= size)
  if (first < 0) return `${ms}ms`
  const parts = UNITS.map(
    ([unit, size], i) =>
      `${Math.floor((ms % (UNITS[i - 1]?.[1] ?? Number.POSITIVE_INFINITY)) / size)}${unit}`,
  )
  return parts
    .slice(first, first + 2)
    .filter((part) => part[0] !== '0')
    .join(' ')
}

/** In UTC, to the second. */
export const timeText = (time: number) => new Date(time).toISOString().slice(0, 19).replace('T', ' ')

/** Columns that hold numbers are aligned on the right. */
export function table(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string[] {
  const cells = [head, ...rows].map((row) =>
    row.map((cell) => (typeof cell === 'number' ? numberText(cell) : printable(cell))),
  )
  const columns = head.map((_, i) => ({
    width: cells.reduce((widest, row) => Math.max(widest, row[i]!.length), 0),
    isNumeric: rows.some((row) => typeof row[i] === 'number' || String(row[i]).endsWith('%')),
  }))
  return cells.map((row) =>
    columns
      .map(({ width, isNumeric }, i) => (isNumeric ? row[i]!.padStart(width) : row[i]!.padEnd(width)))
      .join('  ')
      .trimEnd(),
  )
}
