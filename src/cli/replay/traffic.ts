import { messageOf } from '../../base/errors.js'
import { type Fields, FORMATS, parseLine } from './formats.js'
import { linesOf, STDIN } from './lines.js'

/** A line of a log, and where it stands. */
interface Line {
  readonly log: Log
  readonly number: number
  readonly text: string
}

interface Entry extends Line {
  readonly time: number
  readonly fields: Fields
}

interface Log {
  readonly name: string
  readonly batches: AsyncGenerator<string[]>
  lines: number
  unreadable: number
  /** The last line's number, which counts blank lines too. */
  number: number
  firstUnreadable?: string
  /** Read, and waiting for the other logs to come as far. */
  next: Entry[]
  nextTime: number
}

/** Takes one request. Throws if it cannot use it, and the line then counts as skipped. */
export type Visitor = (fields: Fields, now: number) => void

/** How many lines are held back, so that one which comes later can still go before them. */
const HELD_LINES = 50_000
/** Each further log may put a batch among the held lines ahead of its time. */
const HELD_LINES_PER_LOG = 1000
/** A line that comes too late to be put in order is still decided, if it is at most this late. */
const MAX_LATE_MS = 60_000
/** A log that is mostly unreadable after this many lines is not read to its end. */
const SAMPLE_LINES = 100_000
const MAX_SHOWN_LENGTH = 200

/** The requests of several logs, in order of time, whatever the order of the files. */
export class Traffic {
  requests = 0
  skipped = 0
  bytes = 0
  /** The times of the first request and the latest. */
  from = Number.NaN
  to = Number.NEGATIVE_INFINITY
  /** Says which line was skipped first, and why. */
  firstSkipped: string | undefined
  #tooLate = 0
  #firstTooLate: string | undefined
  #unusable = 0
  #firstUnusable: string | undefined
  readonly #logs: Log[]

  constructor(paths: readonly string[]) {
    this.#logs = paths.map((path) => ({
      name: path === STDIN ? 'standard input' : path,
      batches: linesOf(path, (bytes) => {
        this.bytes += bytes
      }),
      lines: 0,
      unreadable: 0,
      number: 0,
      next: [],
      nextTime: 0,
    }))
  }

  async play(visit: Visitor): Promise<void> {
    const keep = HELD_LINES + HELD_LINES_PER_LOG * this.#logs.length
    let held: Entry[] = []
    try {
      for (const log of this.#logs) await this.#readNext(log)
      for (let log = this.#earliest(); log; log = this.#earliest()) {
        for (const entry of log.next) held.push(entry)
        await this.#readNext(log)
        if (held.length >= keep * 1.25) held = this.#release(held, keep, visit)
      }
      this.#release(held, 0, visit)
    } finally {
      await Promise.all(this.#logs.map(({ batches }) => batches.return(undefined)))
    }
    this.#requireUsable()
  }

  #earliest(): Log | undefined {
    let earliest: Log | undefined
    for (const log of this.#logs) {
      if (log.next.length > 0 && (!earliest || log.nextTime < earliest.nextTime)) earliest = log
    }
    return earliest
  }

  /** Leaves `log.next` empty only at the end of the log. */
  async #readNext(log: Log): Promise<void> {
    log.next = []
    log.nextTime = Number.POSITIVE_INFINITY
    while (log.next.length === 0) {
      const { value: texts, done } = await log.batches.next().catch((cause: unknown) => {
        throw new Error(`cannot read ${log.name}: ${messageOf(cause)}`, { cause })
      })
      if (!done) for (const text of texts) this.#parse(log, text)
      if ((done || log.lines > SAMPLE_LINES) && log.unreadable > log.lines / 2) {
        throw new Error(`most lines cannot be read, such as ${log.firstUnreadable}. replay reads ${FORMATS}`)
      }
      if (done) return
    }
  }

  #parse(log: Log, text: string): void {
    const number = ++log.number
    if (text.trim() === '') return
    log.lines++
    const fields = parseLine(text)
    if (typeof fields === 'string') {
      log.unreadable++
      log.firstUnreadable ??= describe({ log, number, text }, fields)
      this.#skip(log.firstUnreadable)
    } else {
      log.next.push({ log, number, text, time: fields.time, fields })
      log.nextTime = Math.min(log.nextTime, fields.time)
    }
  }

  /** Plays all but the latest `keep` entries, which it returns. Lines with equal times keep their order. */
  #release(held: Entry[], keep: number, visit: Visitor): Entry[] {
    const latest = held.sort((a, b) => a.time - b.time).splice(held.length - keep)
    for (const entry of held) {
      if (entry.time < this.to - MAX_LATE_MS) {
        this.#tooLate++
        this.#firstTooLate ??= describe(entry, 'it is far out of order')
        this.#skip(this.#firstTooLate)
        continue
      }
      try {
        const now = Math.max(this.to, entry.time)
        visit(entry.fields, now)
        this.to = now
        if (this.requests++ === 0) this.from = now
      } catch (error) {
        this.#unusable++
        this.#firstUnusable ??= describe(entry, messageOf(error))
        this.#skip(this.#firstUnusable)
        if (this.#unusable > SAMPLE_LINES) this.#requireUsable()
      }
    }
    return latest
  }

  #skip(description: string): void {
    this.skipped++
    this.firstSkipped ??= description
  }

  #requireUsable(): void {
    if (this.#unusable > this.requests)
      throw new Error(`most lines cannot be used, such as ${this.#firstUnusable}`)
    if (this.#tooLate > this.requests / 100) {
      const fix = 'give each file on its own instead of joining them, or sort the lines with the oldest first'
      throw new Error(
        `${this.#tooLate} lines are not in order of time, such as ${this.#firstTooLate}. To fix it, ${fix}`,
      )
    }
    if (this.requests === 0)
      throw new Error(`there are no requests in ${this.#logs.map(({ name }) => name).join(', ')}`)
  }
}

function describe({ log, number, text }: Line, reason: string): string {
  const shown = text.length > MAX_SHOWN_LENGTH ? `${text.slice(0, MAX_SHOWN_LENGTH)}…` : text
  return `line ${number} of ${log.name} (${reason}): ${shown}`
}
