import { Tally } from '../../base/tally.js'
import type { Counter } from '../../core/check.js'
import { shownKey } from '../../core/client-key.js'
import { type History, MAX_TOP, MINUTES } from '../../core/history.js'
import { type Outcome, UNAVAILABLE } from '../../core/outcome.js'
import { ruleOf } from '../../policy/rule.js'
import { describe } from './description.js'

export interface TopEntry {
  rule: string
  /** The client key: the value of `by`, several joined by `|`, or `~` and the address of a caller who lacks one. */
  key: string
  rejections: number
}

const FLUSH_MS = 3000

/** Who is being rejected. Requests only add to a tally in process, which reaches the history in the background. */
export class Top {
  readonly #fresh = new Map<Counter, { description: string; tally: Tally }>()
  #minute = 0
  #timer: ReturnType<typeof setTimeout> | undefined

  constructor(
    private readonly clock: () => number,
    private readonly history: History,
  ) {}

  /** Takes an outcome that did not pass. */
  note(outcome: Outcome): void {
    if (outcome.verdict === UNAVAILABLE) return
    const { counter, key, limit } = outcome.check
    let fresh = this.#fresh.get(counter)
    if (!fresh) {
      fresh = { description: describe(ruleOf(outcome), limit), tally: new Tally() }
      this.#fresh.set(counter, fresh)
    }
    fresh.tally.add(shownKey(counter, key), 1)
    if (this.#timer) return
    this.#minute = this.#thisMinute()
    this.#timer = setTimeout(() => this.#flush(true), FLUSH_MS)
    this.#timer.unref?.()
  }

  async most(rule: string | undefined, count: number): Promise<TopEntry[]> {
    await this.#flush(false)
    const rules = rule === undefined ? new Set(await this.history.rules()) : [rule]
    const entries = await Promise.all([...rules].map((name) => this.#entriesOf(name)))
    return entries
      .flat()
      .sort((a, b) => b.rejections - a.rejections)
      .slice(0, count)
  }

  close(): Promise<unknown> {
    return this.#flush(false)
  }

  async #entriesOf(rule: string): Promise<TopEntry[]> {
    const now = this.#thisMinute()
    const minutes = await Promise.all(
      Array.from({ length: MINUTES }, (_, age) => this.history.read(rule, now - age)),
    )
    const tally = new Tally()
    for (const [key, count] of minutes.flat()) tally.add(key, count)
    return tally.most(MAX_TOP).map(([key, rejections]) => ({ rule, key, rejections }))
  }

  /** What cannot be written is dropped: an outage must not make anything pile up. */
  #flush(background: boolean): Promise<unknown> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const fresh = [...this.#fresh]
    this.#fresh.clear()
    return Promise.allSettled(
      fresh.map(([counter, { description, tally }]) =>
        this.history.add(counter, description, this.#minute, tally.most(MAX_TOP), background),
      ),
    )
  }

  #thisMinute(): number {
    return Math.floor(this.clock() / 60_000)
  }
}
