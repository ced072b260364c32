import { printable } from '../base/errors.js'

/** What a command has to say, for `--json` and for people. */
export interface Report {
  readonly data: unknown
  /** Safe to print already. */
  readonly lines: readonly string[]
  /** For standard error. */
  readonly note?: string | undefined
}

/** JSON in which no character can act on a terminal. */
export function jsonText(data: unknown): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  return JSON.stringify(data, null, 2).replace(/[^\n -~]/gu, (char) =>
    printable(char) === char ? char : char.split('').map(escaped).join(''),
  )
}

export function table(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string[] {
  const cells = [head, ...rows].map((row) => row.map((cell) => printable(String(cell))))
  const widths = head.map((_, column) => Math.max(...cells.map((row) => row[column]!.length)))
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join('  ')
      .trimEnd(),
  )
}
