import { after, type Eventually } from '../base/eventually.js'
import type { Log } from '../base/log.js'
import type { Adjusted, Adjustment } from '../core/adjustment.js'
import type { Check } from '../core/check.js'
import type { Store } from '../core/store.js'
import type { Held } from './held.js'

const RETRY_MS = 200
/** Of each kind, so that a flood of refunds cannot keep out a block. */
export const MAX_KEPT = 10_000
/** One that Redis keeps refusing must not start an outage after every recovery. */
const MAX_SENDINGS = 10
/** A retry ends once it has found Redis down for this many clients. */
const MAX_UNREACHED = 1000
/** A reset that came much later could lift a lockout that was earned since. */
export const RESET_KEPT_MS = 3_600_000

type Kept = Extract<Adjustment, { kind: 'block' | 'reset' | 'refund' | 'debt' }>

interface Entry {
  readonly adjustment: Kept
  /** On `performance.now()`. For a block, this is when it ends. */
  readonly expiresAt: number
  sendings: number
  isOnItsWay: boolean
}

/** Keeps the blocks, resets, refunds and debts that Redis did not take, and sends them once it is back. */
export class Backlog {
  /** By client key, in the order in which they are to be retried. Each client's are in the order of their making. */
  readonly #entries = new Map<string, Set<Entry>>()
  readonly #sizes = { block: 0, reset: 0, refund: 0, debt: 0 }
  #timer: ReturnType<typeof setInterval> | undefined
  #closed = false

  constructor(
    private readonly store: Store,
    private readonly log: Log,
  ) {}

  get isEmpty(): boolean {
    return this.#entries.size === 0
  }

  /** Makes an adjustment now or, failing that, later. */
  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    if (!this.isEmpty) {
      if (adjustment.kind === 'reset') this.#dropReplacedBy(adjustment)
      this.sendFor(adjustment.check.key)
    }
    const madeAt = performance.now()
    const answer = this.store.adjust(adjustment)
    return after(answer, (adjusted) => {
      if (adjusted.degraded && canSendAgain(adjustment, answer)) this.#keep(adjustment, madeAt)
      return adjusted
    })
  }

  /**
   * Sends what is kept for this client. Call it before asking Redis about them, so that Redis has it first.
   * Returns false if Redis is known to be down for them.
   */
  sendFor(key: string): boolean {
    for (const entry of this.#entries.get(key) ?? []) {
      if (!entry.isOnItsWay && !this.#send(entry)) return false
    }
    return true
  }

  /** How long a block that has yet to reach Redis still holds against this check, or 0. */
  blockedMs({ counter, key }: Check): number {
    if (this.#sizes.block === 0) return 0
    const block = [...(this.#entries.get(key) ?? [])].find(
      ({ adjustment }) =>
        adjustment.kind === 'block' && adjustment.check.counter.lockIdentity === counter.lockIdentity,
    )
    return block ? Math.max(0, Math.ceil(block.expiresAt - performance.now())) : 0
  }

  *held(): Iterable<Held> {
    for (const entries of this.#entries.values()) for (const { adjustment } of entries) yield adjustment.check
  }

  /** Tries once more. */
  close(): void {
    this.#closed = true
    clearInterval(this.#timer)
    for (const key of this.#entries.keys()) this.sendFor(key)
  }

  #keep(adjustment: Kept, madeAt: number): void {
    if (this.#closed) return
    const { kind, check } = adjustment
    const lifeMs =
      kind === 'block' ? adjustment.durationMs : kind === 'reset' ? RESET_KEPT_MS : check.counter.windowMs
    if (kind === 'block' && this.blockedMs(check) >= madeAt + lifeMs - performance.now()) return
    if (kind === 'block' || kind === 'reset') this.#dropReplacedBy(adjustment)
    if (this.#sizes[kind] >= MAX_KEPT) {
      this.log.warnOnce(
        `${MAX_KEPT} ${kind}s are waiting for Redis already, so further ones will not reach it`,
      )
      return
    }
    const entries = this.#entries.get(check.key) ?? new Set()
    this.#entries.set(
      check.key,
      entries.add({ adjustment, expiresAt: madeAt + lifeMs, sendings: 0, isOnItsWay: false }),
    )
    this.#sizes[kind]++
    this.#timer ??= setInterval(() => this.#retry(), RETRY_MS).unref()
  }

  /** A reset or a longer block replaces a block. A reset also replaces whatever else is kept for its count. */
  #dropReplacedBy({ kind, check: { counter, key } }: Kept): void {
    for (const entry of this.#entries.get(key) ?? []) {
      const other = entry.adjustment.check.counter
      const isReplaced =
        entry.adjustment.kind === 'block'
          ? other.lockIdentity === counter.lockIdentity
          : kind === 'reset' && other.identity === counter.identity
      if (isReplaced) this.#drop(entry)
    }
  }

  #retry(): void {
    const unreached: [string, Set<Entry>][] = []
    for (const [key, entries] of this.#entries) {
      if (!this.sendFor(key) && unreached.push([key, entries]) >= MAX_UNREACHED) break
    }
    // They go to the back, since on Cluster the others may belong to a shard that is up.
    for (const [key, entries] of unreached) if (this.#entries.delete(key)) this.#entries.set(key, entries)
    if (!this.isEmpty) return
    clearInterval(this.#timer)
    this.#timer = undefined
  }

  /** Returns false if Redis is known to be down. */
  #send(entry: Entry): boolean {
    const { adjustment, expiresAt } = entry
    const leftMs = Math.ceil(expiresAt - performance.now())
    if (leftMs <= 0) {
      this.#drop(entry)
      return true
    }
    const answer = this.store.adjust(
      adjustment.kind === 'block' ? { ...adjustment, durationMs: leftMs } : adjustment,
    )
    if (!(answer instanceof Promise) && answer.degraded) return false
    entry.isOnItsWay = true
    void after(answer, (adjusted) => {
      const { degraded } = adjusted
      entry.isOnItsWay = false
      if (adjustment.kind === 'debt') adjustment.onLate?.(adjusted)
      if (!degraded || ++entry.sendings >= MAX_SENDINGS || !canSendAgain(adjustment, answer))
        this.#drop(entry)
    })
    return true
  }

  #drop(entry: Entry): void {
    const { kind, check } = entry.adjustment
    const entries = this.#entries.get(check.key)
    if (!entries?.delete(entry)) return
    this.#sizes[kind]--
    if (entries.size === 0) this.#entries.delete(check.key)
  }
}

/**
 * A promise means that it was sent, and Redis may have made it although no reply came. That does no harm to a
 * block, a reset or a freed slot, but a debt or any other refund could then be made twice.
 */
function canSendAgain(adjustment: Adjustment, answer: Eventually<Adjusted>): adjustment is Kept {
  if (adjustment.kind === 'debt') return !(answer instanceof Promise)
  if (adjustment.kind !== 'refund') return adjustment.kind === 'block' || adjustment.kind === 'reset'
  return adjustment.check.counter.traits.family === 'slots' || !(answer instanceof Promise)
}
