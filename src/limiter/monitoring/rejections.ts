import { MINUTE_MS } from '../../base/duration.js'
import { Tally } from '../../base/tally.js'
import type { Counter } from '../../core/check.js'
import { shownKey } from '../../core/client-key.js'
import { type History, merged, type Rejected, recordOf } from '../../core/history.js'
import { type Outcome, UNAVAILABLE } from '../../core/outcome.js'
import { Background } from './background.js'

interface Unwritten {
  readonly rule: string
  readonly minute: number
  readonly record: string
}

const FLUSH_MS = 3000
const MAX_WAIT_MINUTES = 5
/** More clients than a record has room for. */
const MAX_CLIENTS = 1600

/** Records who is rejected. A request only adds to a tally in process, which reaches the history in the background. */
export class Rejections {
  /** By rule, and by whether it is a dry run. */
  readonly #fresh = new Map<string, [enforced: Tally, dryRun: Tally]>()
  /** By minute and rule. */
  readonly #unwritten = new Map<string, Unwritten>()
  readonly #background = new Background()
  /** Showing a long key takes a digest, which a flood from one client then needs only once. */
  #last: { readonly counter: Counter; readonly key: string; readonly shown: string } | undefined
  #minute = 0
  #timer: ReturnType<typeof setTimeout> | undefined

  constructor(
    private readonly clock: () => number,
    private readonly history: History,
    readonly keptMinutes: number,
  ) {}

  /** Takes an outcome that did not pass, and its client key if its check has none. */
  note({ verdict, check }: Outcome, key = check.key): void {
    if (verdict === UNAVAILABLE) return
    const { counter } = check
    const minute = Math.floor(this.clock() / MINUTE_MS)
    if (minute !== this.#minute && this.#fresh.size > 0) void this.flush(true)
    this.#minute = minute
    if (this.#last?.key !== key || this.#last.counter !== counter)
      this.#last = { counter, key, shown: shownKey(counter, key) }
    this.#tallyOf(counter).add(this.#last.shown, 1)
    if (!this.#timer) this.#flushSoon()
  }

  async flush(background: boolean): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    for (const [rule, tallies] of this.#fresh)
      this.#keep({ rule, minute: this.#minute, record: recordOfTallies(tallies) })
    this.#fresh.clear()
    this.#last = undefined
    if (background) return this.#background.track(this.#write(true))
    await Promise.all([this.#write(false), this.#background.finish()])
    // What was on its way may have been told to wait.
    await this.#write(false)
  }

  /** At a random time, so that servers which met the same flood do not all write at once. */
  #flushSoon(): void {
    this.#timer = setTimeout(() => this.flush(true), FLUSH_MS * (1 - Math.random() / 2))
    this.#timer.unref?.()
  }

  #keep({ rule, minute, record }: Unwritten): void {
    const id = `${minute} ${rule}`
    this.#unwritten.set(id, { rule, minute, record: merged(this.#unwritten.get(id)?.record, record) })
  }

  /** One record at a time, so that no check waits long behind them. */
  async #write(background: boolean): Promise<void> {
    const records = [...this.#unwritten.values()]
    this.#unwritten.clear()
    try {
      for (const [i, { rule, minute, record }] of records.entries()) {
        if (await this.history.add(rule, minute, record, this.keptMinutes, background)) continue
        const oldest = this.clock() / MINUTE_MS - MAX_WAIT_MINUTES
        for (const waiting of records.slice(i)) if (waiting.minute > oldest) this.#keep(waiting)
        if (!this.#timer) this.#flushSoon()
        return
      }
    } catch {
      // They are dropped: an outage must not make anything pile up.
    }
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
