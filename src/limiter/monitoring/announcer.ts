import type { Log } from '../../base/log.js'
import { type Catalog, RENEW_MS } from '../../core/catalog.js'
import { afreshMessage } from '../../policy/afresh.js'
import type { CompiledPolicy } from '../../policy/compile.js'
import type { CompiledRule } from '../../policy/rule.js'
import { Background } from './background.js'
import { type Description, describe, entriesOf, idOfRule, roleOf } from './description.js'

const RETRY_MS = 3000

/** Keeps a limiter's rules in the catalog: at its first request, and then once a minute while it has traffic. */
export class Announcer {
  /** Undefined when it is time to announce again. */
  #announced: CompiledPolicy | undefined
  #last: CompiledPolicy | undefined
  #timer: ReturnType<typeof setTimeout> | undefined
  readonly #background = new Background()
  /** Until when the catalog is known to keep each rule that has had a block. */
  readonly #keptUntil = new WeakMap<CompiledRule, number>()
  /** The longest block under each rule that the catalog did not hear of. */
  readonly #missed = new Map<CompiledRule, number>()

  constructor(
    private readonly catalog: Catalog,
    private readonly historyMinutes: number,
    private readonly log: Log,
  ) {}

  /** Called for every request. */
  noteUse(policy: CompiledPolicy): void {
    if (policy !== this.#announced) this.#start(policy)
  }

  /** A block can outlast all that the rule itself would store. */
  noteBlock(rules: readonly CompiledRule[], durationMs: number): void {
    const now = Date.now()
    const due = [...new Set(rules)].filter((rule) => (this.#keptUntil.get(rule) ?? 0) < now + durationMs)
    if (due.length === 0) return
    for (const rule of due) this.#keptUntil.set(rule, now + durationMs + RENEW_MS)
    const remember = () => {
      for (const rule of due) this.#missed.set(rule, Math.max(durationMs, this.#missed.get(rule) ?? 0))
    }
    this.#background.track(this.catalog.extend(entriesOf(this.#describe(due), durationMs)).catch(remember))
  }

  /** Redis may have come back empty, and the blocks that were made meanwhile reach it now. */
  readonly afterOutage = () => {
    if (this.#last) this.#start(this.#last)
    const missed = [...this.#missed]
    this.#missed.clear()
    for (const [rule, durationMs] of missed) {
      this.#keptUntil.delete(rule)
      this.noteBlock([rule], durationMs)
    }
  }

  async close(): Promise<void> {
    await this.#background.finish()
    clearTimeout(this.#timer)
  }

  #start(policy: CompiledPolicy): void {
    const previous = this.#last
    this.#announced = this.#last = policy
    this.#againIn(RENEW_MS)
    this.#background.track(this.#announce(policy, previous).catch(() => this.#againIn(RETRY_MS)))
  }

  async #announce(policy: CompiledPolicy, previous: CompiledPolicy | undefined): Promise<void> {
    // The request that called goes first.
    await undefined
    const { rules } = policy
    const descriptions = this.#describe(rules)
    const unlessFresh = previous === undefined || previous === policy
    const added = new Set(await this.catalog.add(entriesOf(descriptions), unlessFresh))
    if (previous !== undefined) return
    // An unnamed rule that has changed cannot be told from a second one.
    const named = descriptions.filter((_, i) => rules[i]!.origin.settings === undefined)
    const fresh = named.filter((description) => added.has(idOfRule(description)))
    if (fresh.length > 0) await this.#compare(fresh, added)
  }

  /** After a deploy, says which rules were in use before with other counts. */
  async #compare(descriptions: readonly Description[], added: ReadonlySet<string>): Promise<void> {
    const others = (await this.catalog.read()).filter(({ id }) => !added.has(id))
    const before = new Set(others.map(({ description }) => roleOf(JSON.parse(description))))
    const changed = descriptions.filter((each) => before.has(roleOf(each)))
    if (changed.length > 0) this.log.warn(afreshMessage(changed))
  }

  #describe(rules: readonly CompiledRule[]): Description[] {
    return rules.map((rule) => describe(rule, this.historyMinutes))
  }

  #againIn(ms: number): void {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(() => {
      this.#announced = undefined
    }, ms)
    this.#timer.unref?.()
  }
}
