import { algorithms } from '../core/algorithms/index.js'
import {
  BLOCK,
  CHARGED,
  Check,
  CONSUME,
  type Counter,
  LIMITED,
  type Pending,
  REFUND,
  RESET,
  type Store,
  UNDECIDED,
} from '../core/store.js'
import { all } from './pending.js'

/** One process never holds more than this part of a rule's capacity, so that the others find some too. */
const MAX_SHARE = 1 / 8

/**
 * The mark of a charge that is spent from a grant. A bucket's is its running total, which falls again when the
 * rest of the grant is returned, so each charge counts as the first of its grant.
 */
function markWithin(grant: Check, cost: number): number {
  return algorithms[grant.counter.algorithm].family === 'bucket' ? grant.mark - grant.cost + cost : grant.mark
}

/** One key's allowance, taken from the store in blocks and spent in process. */
class Lease {
  #grant: Check | undefined
  #left = 0
  #lapsesAt = 0
  /** How much to ask for next: it doubles while grants run out early, and falls to what was spent. */
  #size = 0
  #asking: Pending
  /** Those who came during a round trip, and are served together after it. */
  #waiting: { checks: Check[]; served: Pending } | undefined
  #timer: NodeJS.Timeout | undefined

  constructor(
    private readonly store: Store,
    private readonly onIdle: () => void,
  ) {}

  consume(check: Check): Pending {
    if (!this.#asking && !this.#waiting) {
      return performance.now() < this.#lapsesAt && this.#spend(check) ? undefined : this.#ask([check])
    }
    this.#waiting ??= { checks: [], served: this.#asking!.then(() => this.#serveWaiting()) }
    this.#waiting.checks.push(check)
    return this.#waiting.served
  }

  /** Takes back a refund of what came from the grant that is still open. */
  refund({ at, mark, cost }: Check): boolean {
    const grant = this.#grant
    if (grant?.at !== at || mark > grant.mark || mark < markWithin(grant, 1)) return false
    this.#left += cost
    return true
  }

  /** Ends the grant, and returns what is left of it to the store. */
  release(): void {
    const grant = this.#grant
    if (!grant) return
    const ranOut = performance.now() < this.#lapsesAt
    this.#size = ranOut ? 2 * grant.cost : grant.cost - this.#left
    if (this.#left > 0) void this.store.decide([grant.followUp(REFUND, this.#left)])
    this.#grant = undefined
    this.#left = 0
    this.#lapsesAt = 0
  }

  #spend(check: Check): boolean {
    const grant = this.#grant
    if (!grant || check.cost > this.#left || check.limit !== grant.limit) return false
    this.#left -= check.cost
    check.answer(CHARGED, grant.remaining + this.#left, grant.resetMs, 0)
    check.at = grant.at
    check.mark = markWithin(grant, check.cost)
    return true
  }

  #serveWaiting(): Pending {
    const { checks } = this.#waiting!
    this.#waiting = undefined
    const open = performance.now() < this.#lapsesAt
    const unserved = checks.filter((check) => !(open && this.#spend(check)))
    return unserved.length > 0 ? this.#ask(unserved) : undefined
  }

  /** Asks until every one of `checks` has an answer. `available` is what the store last said it had. */
  #ask(checks: readonly Check[], available = Number.POSITIVE_INFINITY): Pending {
    this.release()
    const { counter, key, limit, burst, cost } = checks[0]!
    const wanted = Math.max(this.#size, cost * checks.length)
    const size = Math.max(cost, Math.min(wanted, available, Math.floor(burst * MAX_SHARE)))
    const grant = new Check(counter, key, limit, burst, CONSUME, size)
    const askedAt = performance.now()
    const asked = this.store.decide([grant])
    if (!asked) return this.#answer(checks, grant, askedAt)
    this.#asking = asked.then(() => this.#answer(checks, grant, askedAt))
    return this.#asking
  }

  #answer(checks: readonly Check[], grant: Check, askedAt: number): Pending {
    this.#asking = undefined
    this.#lapseIn(grant.counter.leaseMs)
    const { verdict, remaining, resetMs, waitMs, counter } = grant
    if (verdict === LIMITED && grant.cost > checks[0]!.cost) return this.#ask(checks, remaining)

    if (verdict === CHARGED) {
      const aligned = algorithms[counter.algorithm].family === 'aligned'
      this.#grant = grant
      this.#left = grant.cost
      this.#lapsesAt = askedAt + Math.min(counter.leaseMs, aligned ? resetMs - 1 : counter.leaseMs)
      const unserved = checks.filter((check) => !this.#spend(check))
      return unserved.length > 0 ? this.#ask(unserved) : undefined
    }

    this.#size = 0
    if (verdict === UNDECIDED) return
    const alike = (check: Check) => check.cost === checks[0]!.cost && check.limit === grant.limit
    for (const check of checks.filter(alike)) check.answer(verdict, remaining, resetMs, waitMs)
    // Each other cost has an answer of its own. They ask together, where grants would take a round trip each.
    return all(checks.filter((check) => !alike(check)).map((check) => this.store.decide([check])))
  }

  /** A lease outlives its grant by one period, to remember the demand. */
  #lapseIn(leaseMs: number): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined
      if (!this.#grant && !this.#asking) return this.onIdle()
      if (performance.now() >= this.#lapsesAt) this.release()
      this.#lapseIn(leaseMs)
    }, leaseMs).unref()
  }
}

/** Decides checks of `scope: 'leased'`, one at a time. */
export class Leases implements Store {
  readonly #leases = new Map<Counter, Map<string, Lease>>()

  constructor(private readonly store: Store) {}

  decide(checks: readonly Check[]): Pending {
    const check = checks[0]!
    const lease = this.#leases.get(check.counter)?.get(check.key)
    if (check.op === CONSUME) return (lease ?? this.#open(check)).consume(check)
    if (check.op === REFUND && lease?.refund(check)) return
    if (check.op === BLOCK || check.op === RESET) lease?.release()
    return this.store.decide(checks)
  }

  close(): void {
    for (const leases of this.#leases.values()) for (const lease of leases.values()) lease.release()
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
