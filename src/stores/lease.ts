import { after, all, type Eventually } from '../base/eventually.js'
import { refundOf } from '../core/adjustment.js'
import { type Check, CONSUME, type Mode } from '../core/check.js'
import { CHARGED, FITS, LIMITED, type Outcome, outcomeOf, type Receipt } from '../core/outcome.js'
import type { Store } from '../core/store.js'

/** One process never holds more than this part of a rule's capacity, so that the others find some too. */
const MAX_SHARE = 1 / 8

/** A check that waits for a grant. */
interface Claim {
  readonly check: Check
  readonly resolve: (outcome: Outcome) => void
}

/**
 * The id of a charge that is spent from a grant. A bucket's is its running total, which falls again when the
 * rest of the grant is returned, so each charge counts as the first of its grant.
 */
function idWithin({ check, chargeId }: Outcome, cost: number): number {
  return check.counter.traits.family === 'bucket' ? chargeId - check.cost + cost : chargeId
}

/** One key's allowance, taken from the store in blocks and spent in process. */
export class Lease {
  #grant: Outcome | undefined
  #left = 0
  #lapsesAt = 0
  /** How much to ask for next: it doubles while grants run out early, and falls to what was spent. */
  #size = 0
  /** Those who came since the store was last asked, and are served together. */
  #claims: Claim[] = []
  /** Ends when no claim is left. */
  serving: Promise<void> | undefined
  /** A block or a reset was made since the store was last asked. */
  #isRevoked = false
  #timer: NodeJS.Timeout | undefined

  constructor(
    private readonly store: Store,
    private readonly onIdle: () => void,
  ) {}

  consume(check: Check): Eventually<Outcome> {
    const spent = !this.serving && this.#isOpen() && this.#spend(check)
    if (spent) return spent
    return new Promise((resolve) => {
      this.#claims.push({ check, resolve })
      this.serving ??= this.#serve()
    })
  }

  /** Answers without charging. The store counts what this process holds as used, so that is added back. */
  look(check: Check, mode: Mode): Eventually<Outcome> {
    const grant = this.#grant
    const held = this.#left
    if (grant && this.#isOpen() && this.#covers(check)) {
      return outcomeOf(check, FITS, grant.used - held, grant.remaining + held, grant.resetMs, 0)
    }
    const rest = { ...check, cost: check.cost > check.burst ? check.cost : Math.max(0, check.cost - held) }
    return after(this.store.decide([rest], mode), ([outcome]) => {
      const free = Math.min(held, outcome!.verdict <= LIMITED ? outcome!.used : 0)
      return { ...outcome!, check, used: outcome!.used - free, remaining: outcome!.remaining + free }
    })
  }

  /** Takes back a refund of what came from the grant that is still open. */
  refund({ at, chargeId, generation }: Receipt, amount: number): boolean {
    const grant = this.#grant
    if (
      !grant ||
      grant.at !== at ||
      grant.generation !== generation ||
      chargeId > grant.chargeId ||
      chargeId < idWithin(grant, 1)
    )
      return false
    this.#left += amount
    return true
  }

  /** For a block or a reset. A grant that is on its way then serves only those who had asked for it. */
  revoke(): void {
    this.#isRevoked = true
    this.release()
  }

  /** Ends the grant, and returns what is left of it to the store. */
  release(): void {
    const grant = this.#grant
    if (!grant) return
    this.#size = this.#isOpen() ? 2 * grant.check.cost : grant.check.cost - this.#left
    if (this.#left > 0) void this.store.adjust(refundOf(grant, this.#left))
    this.#grant = undefined
    this.#left = 0
    this.#lapsesAt = 0
  }

  #isOpen(): boolean {
    return performance.now() < this.#lapsesAt
  }

  #covers({ cost, limit }: Check): boolean {
    return cost <= this.#left && limit === this.#grant?.check.limit
  }

  #spend(check: Check): Outcome | undefined {
    if (!this.#covers(check)) return undefined
    const grant = this.#grant!
    const { used, remaining, resetMs, at, generation } = grant
    const left = this.#left - check.cost
    const chargeId = idWithin(grant, check.cost)
    this.#left = left
    return outcomeOf(check, CHARGED, used - left, remaining + left, resetMs, 0, at, chargeId, generation)
  }

  /** Answers the claims that the grant covers, and returns the others. */
  #spendOn(claims: readonly Claim[]): Claim[] {
    return claims.filter(({ check, resolve }) => {
      const spent = this.#spend(check)
      if (spent) resolve(spent)
      return !spent
    })
  }

  async #serve(): Promise<void> {
    // The first group is never empty and is always asked for, so `serving` is set before it is cleared.
    for (let claims = this.#claims.splice(0); claims.length > 0;) {
      await this.#ask(claims)
      claims = this.#claims.splice(0)
      if (this.#isOpen()) claims = this.#spendOn(claims)
    }
    this.serving = undefined
  }

  /** Asks until every claim has an answer. `available` is what the store last said it had. */
  async #ask(claims: readonly Claim[], available = Number.POSITIVE_INFINITY): Promise<unknown> {
    this.release()
    this.#isRevoked = false
    const { check } = claims[0]!
    const { counter, burst, cost, limit } = check
    const wanted = Math.max(this.#size, cost * claims.length)
    const size = Math.max(cost, Math.min(wanted, available, Math.floor(burst * MAX_SHARE)))
    const askedAt = performance.now()
    const grant = (await this.store.decide([{ ...check, cost: size }], CONSUME))[0]!
    this.#lapseIn(counter.leaseMs)
    if (grant.verdict === LIMITED && size > cost) return this.#ask(claims, grant.remaining)

    if (grant.verdict === CHARGED) {
      const untilEdgeMs = counter.traits.family === 'aligned' ? grant.resetMs - 1 : counter.leaseMs
      this.#grant = grant
      this.#left = size
      this.#lapsesAt = askedAt + Math.min(counter.leaseMs, untilEdgeMs)
      const unserved = this.#spendOn(claims)
      if (this.#isRevoked) this.release()
      return unserved.length > 0 ? this.#ask(unserved) : undefined
    }

    this.#size = 0
    // The denial also answers claims with the same cost and limit. The others ask the store, all in one round trip.
    const answerOf = (own: Check) =>
      grant.degraded || (own.cost === cost && own.limit === limit)
        ? [{ ...grant, check: own }]
        : this.store.decide([own], CONSUME)
    return all(claims.map((claim) => after(answerOf(claim.check), ([outcome]) => claim.resolve(outcome!))))
  }

  /** A lease outlives its grant by one period, to remember the demand. */
  #lapseIn(leaseMs: number, delayMs = leaseMs): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined
      if (!this.#grant && !this.serving) return this.onIdle()
      const openMs = this.#lapsesAt - performance.now()
      if (openMs <= 0) this.release()
      this.#lapseIn(leaseMs, openMs > 0 ? Math.ceil(openMs) : leaseMs)
    }, delayMs).unref()
  }
}
