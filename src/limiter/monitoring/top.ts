import { type Check, type Counter, UNAVAILABLE } from '../../core/store.js'
import { explain } from '../../stores/redis/causes.js'
import type { Connection } from '../../stores/redis/connection.js'
import { type History, MAX_TOP, MemoryHistory, MINUTES, RedisHistory } from './history.js'
import { Tally } from './tally.js'

export interface TopEntry {
  rule: string
  /** The client key: the value of `by`, several joined by `|`, or `~` and the address of a caller who lacks one. */
  key: string
  rejections: number
}

const FLUSH_MS = 3000

/** Who is being rejected. Requests only add to a tally in process, which reaches the history in the background. */
export class Top {
  readonly #history: History
  readonly #fresh = new Map<Counter, { sample: Check; tally: Tally }>()
  #minute = 0
  #timer: ReturnType<typeof setTimeout> | undefined

  constructor(
    private readonly clock: () => number,
    connection: Connection | undefined,
    prefix: string,
  ) {
    this.#history = connection ? new RedisHistory(connection, prefix) : new MemoryHistory()
  }

  /** Takes a check that did not pass. */
  note(check: Check): void {
    if (check.verdict === UNAVAILABLE) return
    let fresh = this.#fresh.get(check.counter)
    if (!fresh) {
      fresh = { sample: check, tally: new Tally() }
      this.#fresh.set(check.counter, fresh)
    }
    fresh.tally.add(check.key, 1)
    if (this.#timer) return
    this.#minute = this.#thisMinute()
    this.#timer = setTimeout(() => this.#flush(true), FLUSH_MS)
    this.#timer.unref?.()
  }

  async most(rule: string | undefined, count: number): Promise<TopEntry[]> {
    try {
      await this.#flush(false)
      const rules = rule === undefined ? new Set(await this.#history.rules()) : [rule]
      const entries = await Promise.all([...rules].map((name) => this.#entriesOf(name)))
      return entries
        .flat()
        .sort((a, b) => b.rejections - a.rejections)
        .slice(0, count)
    } catch (cause) {
      throw new Error(`headgate: cannot read the rejections from Redis: ${explain(cause)}`, { cause })
    }
  }

  close(): Promise<unknown> {
    return this.#flush(false)
  }

  async #entriesOf(rule: string): Promise<TopEntry[]> {
    const now = this.#thisMinute()
    const minutes = await Promise.all(
      Array.from({ length: MINUTES }, (_, age) => this.#history.read(rule, now - age)),
    )
    const tally = new Tally()
    for (const [key, count] of minutes.flat()) tally.add(key, count)
    return tally.most(MAX_TOP).map(([key, rejections]) => ({ rule, key, rejections }))
  }

  /** What cannot be written is dropped: an outage must not make anything pile up. */
  #flush(background: boolean): Promise<unknown> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const fresh = [...this.#fresh.values()]
    this.#fresh.clear()
    return Promise.allSettled(
      fresh.map(({ sample, tally }) =>
        this.#history.add(sample, this.#minute, tally.most(MAX_TOP), background),
      ),
    )
  }

  #thisMinute(): number {
    return Math.floor(this.clock() / 60_000)
  }
}
