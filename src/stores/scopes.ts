import type { Eventually } from '../base/eventually.js'
import type { Adjusted, Adjustment } from '../core/adjustment.js'
import { type Check, LOCKS_OUT, type Mode, type Scope, shareOf } from '../core/check.js'
import { denies, type Outcome, unasked } from '../core/outcome.js'
import type { Store } from '../core/store.js'
import { partsOf, Spread } from './spread.js'

/** Sends each check to the store of its rule's `scope`. */
export class Scopes implements Store {
  readonly #spread = new Spread()

  constructor(
    private readonly stores: Readonly<Record<Scope, Store>>,
    private readonly instances: () => number,
  ) {}

  decide(given: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    const { stores } = this
    const checks = given.map((check) =>
      check.counter.scope === 'split' ? shareOf(check, this.instances()) : check,
    )
    if (checks.length === 1) return stores[checks[0]!.counter.scope].decide(checks, mode)
    // Each leased check has a lease of its own.
    const isLeased = ({ counter }: Check) => counter.scope === 'leased' && stores.leased !== stores.local
    const parts = partsOf(
      checks,
      (check, index) => (isLeased(check) ? index : stores[check.counter.scope]),
      (group) => (typeof group === 'number' ? stores.leased : group),
    )

    // In process first, so that a flood stops there.
    const local = parts.length > 1 ? parts.find(({ store }) => store === stores.local) : undefined
    const looked = local && (local.store.decide(local.checks, mode & LOCKS_OUT) as readonly Outcome[])
    if (!looked?.some(denies)) return this.#spread.decide(parts, mode)
    return checks.map((check, i) => looked[local!.indexes.indexOf(i)] ?? unasked(check))
  }

  /** Resolves once no request is between two of its stores. */
  idle(): Promise<void> {
    return this.#spread.idle()
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    return this.stores[adjustment.check.counter.scope].adjust(adjustment)
  }
}
