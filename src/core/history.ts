// Rejections are kept as one record for each rule and minute. A record is text, with a line for each client: a
// count, a space or for a dry run a question mark, and the client key as it may be shown. It is stored format.

/** With its header, a record fits an allocation of 6,144 bytes in Redis. A day of them is then 9 MB. */
export const MAX_RECORD_BYTES = 6100
/** The most clients that one question may ask for. */
export const MAX_TOP = 200
/** The last line of a record from which clients had to be left out. */
const INCOMPLETE = '+\n'
const LINE = /^(\d+)([ ?])(.*)$/gm

export interface Rejected {
  readonly key: string
  readonly dryRun: boolean
  readonly rejections: number
}

/** Keeps the records. Times are whole minutes since 1970. */
export interface History {
  /**
   * Merges a record into the minute's, which is then kept for `keptMinutes`. In the `background` it may resolve
   * with false instead, which means "too busy, try later".
   */
  add(
    rule: string,
    minute: number,
    record: string,
    keptMinutes: number,
    background: boolean,
  ): Promise<boolean>
  /** The records of these minutes, with '' where there is none. */
  read(rule: string, minutes: readonly number[]): Promise<string[]>
  /** The rules that may have records. */
  rules(): Promise<string[]>
}

/** Adds up the rejections of each client, and keeps those with the most, as far as there is room. */
export function recordOf(rejected: Iterable<Rejected>, incomplete: boolean): string {
  const counts = new Map<string, number>()
  for (const { key, dryRun, rejections } of rejected) {
    const client = `${dryRun ? '?' : ' '}${key}\n`
    counts.set(client, (counts.get(client) ?? 0) + rejections)
  }
  const encoder = new TextEncoder()
  const lines: string[] = []
  let room = MAX_RECORD_BYTES - INCOMPLETE.length
  for (const [client, count] of [...counts].sort((a, b) => b[1] - a[1])) {
    const bytes = encoder.encode(count + client).length
    if (bytes > room) return [...lines, INCOMPLETE].join('')
    room -= bytes
    lines.push(count + client)
  }
  return [...lines, incomplete ? INCOMPLETE : ''].join('')
}

export function merged(kept: string | undefined, record: string): string {
  return kept ? recordOf(rejectedIn(kept + record), isIncomplete(kept) || isIncomplete(record)) : record
}

export function rejectedIn(record: string): Rejected[] {
  return Array.from(record.matchAll(LINE), ([, count, mark, key]) => ({
    key: key!,
    dryRun: mark === '?',
    rejections: Number(count),
  }))
}

export const isIncomplete = (record: string) => record === INCOMPLETE || record.endsWith(`\n${INCOMPLETE}`)
