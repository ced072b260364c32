import { after, type Eventually } from '../base/eventually.js'
import { type Adjusted, type Adjustment, CHANGED } from '../core/adjustment.js'
import { CHARGES, type Check, type Counter, type Mode } from '../core/check.js'
import type { Outcome } from '../core/outcome.js'
import type { Store } from '../core/store.js'
import type { Held } from './held.js'
import { Lease } from './lease.js'

const alone = (outcome: Outcome) => [outcome]

/** Decides checks of `scope: 'leased'`, one at a time. */
export class Leases implements Store {
  readonly #leases = new Map<Counter, Map<string, Lease>>()

  constructor(private readonly store: Store) {}

  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    const check = checks[0]!
    // Its debts go to the store, so only the store knows whether there is room.
    if (check.needsRoom) return this.store.decide(checks, mode)
    const lease = this.#leaseOf(check)
    if (mode & CHARGES) return after((lease ?? this.#open(check)).consume(check), alone)
    return lease ? after(lease.look(check, mode), alone) : this.store.decide(checks, mode)
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    const lease = this.#leaseOf(adjustment.check)
    if (adjustment.kind === 'refund' && lease?.refund(adjustment.charge, adjustment.amount)) return CHANGED
    if (adjustment.kind === 'block' || adjustment.kind === 'reset') lease?.revoke()
    return this.store.adjust(adjustment)
  }

  *held(): Iterable<Held> {
    for (const [counter, byKey] of this.#leases) for (const key of byKey.keys()) yield { counter, key }
  }

  /** Answers the checks that are waiting, and then gives back what is left. */
  async close(): Promise<void> {
    const leases = [...this.#leases.values()].flatMap((byKey) => [...byKey.values()])
    await Promise.all(leases.map((lease) => lease.serving))
    for (const lease of leases) lease.release()
  }

  #leaseOf({ counter, key }: Check): Lease | undefined {
    return this.#leases.get(counter)?.get(key)
  }

  #open({ counter, key }: Check): Lease {
    const leases = this.#leases.get(counter) ?? new Map<string, Lease>()
    const lease = new Lease(this.store, () => {
      leases.delete(key)
      if (leases.size === 0) this.#leases.delete(counter)
    })
    this.#leases.set(counter, leases.set(key, lease))
    return lease
  }
}
