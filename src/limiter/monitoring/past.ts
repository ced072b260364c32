import { DAY_MS, type Duration, MINUTE_MS, toMs } from '../../base/duration.js'
import { Tally } from '../../base/tally.js'
import { type History, isIncomplete, rejectedIn } from '../../core/history.js'
import { isShownKeyOf, type Selection } from './clients.js'

// Questions to the history of rejections, for the limiter and the command alike.

export interface TopEntry {
  rule: string
  /** The client key: the value of `by`, several joined by `|`, or `~` and the address of a caller who lacks one. */
  key: string
  rejections: number
  /** The rule is a dry run, so these requests were let through. */
  dryRun?: true
}

export interface RejectionEntry {
  rule: string
  /** When the minute began, in milliseconds since 1970. */
  at: number
  rejections: number
  dryRun?: true
}

export const MAX_HISTORY_MS = 7 * DAY_MS
/** This minute and the five before it. */
export const DEFAULT_MINUTES = 6
/** Full records of this many minutes hold Redis for under a millisecond. */
const MINUTES_PER_READ = 60

/** How many minutes, this one included, cover that much of the past. */
export const minutesFor = (ms: number) => Math.ceil(ms / MINUTE_MS) + 1

export const keptMinutesOf = (history: Duration | undefined) =>
  history === undefined ? DEFAULT_MINUTES : minutesFor(toMs('history', history))

/** The last `minutes` of a history. */
export class Past {
  /** The minutes read so far in which so many were rejected that the least rejected are left out. */
  readonly incomplete = new Set<number>()

  constructor(
    private readonly history: History,
    private readonly now: number,
    private readonly minutes: number,
  ) {}

  /** The most rejected first. */
  async top(rules: Iterable<string>, count: number): Promise<TopEntry[]> {
    const entries: TopEntry[] = []
    for (const rule of new Set(rules)) {
      const tallies = [new Tally(), new Tally()] as const
      await this.#read(rule, (record) => {
        for (const { key, dryRun, rejections } of rejectedIn(record))
          tallies[dryRun ? 1 : 0].add(key, rejections)
      })
      for (const [i, tally] of tallies.entries()) {
        for (const [key, rejections] of tally.most(count))
          entries.push({ rule, key, rejections, ...marked(i === 1) })
      }
    }
    return entries.sort((a, b) => b.rejections - a.rejections).slice(0, count)
  }

  /** By the minute, oldest first. */
  async rejections(
    selections: readonly (Selection & { readonly rule: { readonly name: string } })[],
  ): Promise<(RejectionEntry & { key: string })[]> {
    const entries: (RejectionEntry & { key: string })[] = []
    for (const rule of new Set(selections.map((each) => each.rule.name))) {
      const own = selections.filter((each) => each.rule.name === rule)
      await this.#read(rule, (record, at) => {
        for (const { key, dryRun, rejections } of rejectedIn(record)) {
          if (own.some((each) => isShownKeyOf(each, key)))
            entries.push({ rule, key, at, rejections, ...marked(dryRun) })
        }
      })
    }
    return entries.sort((a, b) => a.at - b.at)
  }

  async #read(rule: string, visit: (record: string, at: number) => void): Promise<void> {
    const end = Math.floor(this.now / MINUTE_MS) + 1
    for (let from = end - this.minutes; from < end; from += MINUTES_PER_READ) {
      const minutes = Array.from({ length: Math.min(MINUTES_PER_READ, end - from) }, (_, i) => from + i)
      for (const [i, record] of (await this.history.read(rule, minutes)).entries()) {
        if (isIncomplete(record)) this.incomplete.add(from + i)
        visit(record, (from + i) * MINUTE_MS)
      }
    }
  }
}

const marked = (dryRun: boolean) => (dryRun ? { dryRun } : undefined)
