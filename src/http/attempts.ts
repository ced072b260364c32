import { type Counter, capacityOf } from '../core/check.js'
import { BLOCKED, LIMITED, type Outcome } from '../core/outcome.js'
import { isSlot } from '../limiter/charges.js'

/** What a client is told to wait when room may come back at any moment. */
const SOON_MS = 1000

/**
 * The charges of this process that may still be given back, because their rule counts only failures or only
 * successes and their request has not ended.
 */
export class OpenAttempts {
  /** Their total cost, by client key. */
  readonly #costs = new WeakMap<Counter, Map<string, number>>()

  open(charge: Outcome): void {
    this.#add(charge, charge.check.cost)
  }

  close(charge: Outcome): void {
    this.#add(charge, -charge.check.cost)
  }

  /** The same outcome, with a short wait if it is a denial that would not be one without the open attempts or slots. */
  withShortWait(outcome: Outcome): Outcome {
    const { verdict, used, waitMs, check } = outcome
    const { counter, key, cost } = check
    if (waitMs <= SOON_MS) return outcome
    // The wait for a slot is the time until one would expire, but any running request may free one now.
    if (isSlot(outcome) && verdict === LIMITED) return { ...outcome, waitMs: SOON_MS }
    const excess = used + cost - capacityOf(check)
    // A refund lifts only the lockout that a full count has started.
    const canLift = verdict === LIMITED || (verdict === BLOCKED && counter.locksWhenFull)
    const open = canLift && excess > 0 ? (this.#costs.get(counter)?.get(key) ?? 0) : 0
    return open > 0 && open >= excess ? { ...outcome, verdict: LIMITED, waitMs: SOON_MS } : outcome
  }

  #add({ check: { counter, key } }: Outcome, cost: number): void {
    const costs = this.#costs.get(counter) ?? new Map<string, number>()
    const total = (costs.get(key) ?? 0) + cost
    if (total > 0) costs.set(key, total)
    else costs.delete(key)
    this.#costs.set(counter, costs)
  }
}
