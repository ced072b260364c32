import { Tally } from '../../base/tally.js'
import type { Counter } from '../../core/check.js'
import { shownKey } from '../../core/client-key.js'
import { type History, MINUTE_MS, type Rejected, recordOf } from '../../core/history.js'
import { type Outcome, UNAVAILABLE } from '../../core/outcome.js'
import { Background } from './background.js'

const FLUSH_MS = 3000
/** More clients than a record has room for. */
const MAX_CLIENTS = 1600

/** Records who is rejected. A request only adds to a tally in process, which reaches the history in the background. */
export class Rejections {
  /** By rule, and by whether it is a dry run. */
  readonly #fresh = new Map<string, [enforced: Tally, dryRun: Tally]>()
  readonly #background = new Background()
  #minute = 0
  #timer: ReturnType<typeof setTimeout> | undefined

  constructor(
    private readonly clock: () => number,
    private readonly history: History,
    readonly keptMinutes: number,
  ) {}

  /** Takes an outcome that did not pass. */
  note({ verdict, check: { counter, key } }: Outcome): void {
    if (verdict === UNAVAILABLE) return
    const minute = Math.floor(this.clock() / MINUTE_MS)
    if (minute !== this.#minute && this.#timer) void this.flush(true)
    this.#minute = minute
    this.#tallyOf(counter).add(shownKey(counter, key), 1)
    if (this.#timer) return
    // At random, so that servers which met the same flood do not all write at once.
    this.#timer = setTimeout(() => this.flush(true), FLUSH_MS * (1 - Math.random() / 2))
    this.#timer.unref?.()
  }

  /** What cannot be written is dropped: an outage must not make anything pile up. */
  async flush(background: boolean): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const records = Array.from(this.#fresh, ([rule, tallies]) => [rule, recordOfTallies(tallies)] as const)
    this.#fresh.clear()
    const writing = this.#write(records, this.#minute, background).catch(() => {})
    if (background) this.#background.track(writing)
    else await Promise.all([writing, this.#background.finish()])
  }

  /** One rule at a time, so that no check waits long behind them. */
  async #write(records: (readonly [rule: string, record: string])[], minute: number, background: boolean) {
    for (const [rule, record] of records)
      await this.history.add(rule, minute, record, this.keptMinutes, background)
  }

  #tallyOf({ rule, dryRun }: Counter): Tally {
    let tallies = this.#fresh.get(rule)
    if (!tallies) {
      tallies = [new Tally(), new Tally()]
      this.#fresh.set(rule, tallies)
    }
    return tallies[dryRun ? 1 : 0]
  }
}

function recordOfTallies(tallies: readonly Tally[]): string {
  const rejected = tallies.flatMap((tally, i) =>
    tally.most(MAX_CLIENTS).map(([key, rejections]): Rejected => ({ key, dryRun: i === 1, rejections })),
  )
  return recordOf(
    rejected,
    tallies.some((tally) => tally.hasForgotten),
  )
}
