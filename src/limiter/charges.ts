import { CHARGE, CHARGED, type Check, type Owner, type Pending, REFUND, type Store } from '../core/store.js'
import { all } from '../stores/pending.js'

/** What happens to a limiter's charges after their decision: settling, refunds, and keeping slots alive. */
export class Charges {
  /** The concurrency slots that this process holds, by window, each with the timer that renews them. */
  readonly #held = new Map<number, { slots: Set<Check>; timer: NodeJS.Timeout }>()
  #closed = false

  constructor(
    private readonly store: Store,
    private readonly owner: Owner,
  ) {}

  /** If the check took a slot, keeps it from lapsing until it is given back. */
  hold(check: Check): void {
    const { algorithm, windowMs } = check.counter
    if (algorithm !== 'concurrency' || check.verdict !== CHARGED || this.#closed) return
    let held = this.#held.get(windowMs)
    if (!held) {
      const timer = setInterval(() => this.#renew(windowMs), Math.min(windowMs / 3, 60_000))
      held = { slots: new Set(), timer: timer.unref() }
      this.#held.set(windowMs, held)
    }
    held.slots.add(check)
  }

  /** Makes the charges of this limiter among `checks` come to `actualCost`, and frees their slots. */
  settle(checks: readonly Check[], actualCost: number): Pending {
    const parts = checks.map((check) => {
      const { owner, algorithm, options } = check.counter
      if (owner !== this.owner || options.fixedCost !== undefined) return undefined
      return this.#adjust(check, algorithm === 'concurrency' ? 0 : actualCost)
    })
    return all(parts)
  }

  /** Gives back the whole of a charge, unless it has been settled. */
  giveBack(check: Check): void {
    void this.#adjust(check, 0)
  }

  /** Frees every slot. One that is granted later is not renewed, so it lapses. */
  close(): void {
    for (const { slots, timer } of this.#held.values()) {
      clearInterval(timer)
      for (const slot of slots) this.giveBack(slot)
    }
    this.#held.clear()
    this.#closed = true
  }

  #adjust(check: Check, actualCost: number): Pending {
    if (check.verdict !== CHARGED || check.settled || this.#closed) return
    check.settled = true
    this.#held.get(check.counter.windowMs)?.slots.delete(check)
    const difference = actualCost - check.cost
    if (difference === 0) return
    return this.store.decide([check.followUp(difference > 0 ? CHARGE : REFUND, Math.abs(difference))])
  }

  #renew(windowMs: number): void {
    const { slots, timer } = this.#held.get(windowMs)!
    for (const slot of slots) void this.store.decide([slot.followUp(CHARGE, 1)])
    if (slots.size > 0) return
    clearInterval(timer)
    this.#held.delete(windowMs)
  }
}
