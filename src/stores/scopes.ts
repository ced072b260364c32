import {
  BLOCK,
  BLOCKED,
  type Check,
  CONSUME,
  PEEK,
  type Pending,
  RESET,
  type Store,
  UNAVAILABLE,
  UNDECIDED,
} from '../core/store.js'
import type { OnStoreError } from '../policy/policy.js'
import { undoIfDenied } from './all-or-nothing.js'
import { RememberedDenials } from './denials.js'
import { Leases } from './leases.js'
import { Afterwards, after, all } from './pending.js'

export const UNAVAILABLE_RETRY_MS = 1000

/** Sends each check where its rule's `scope` says, and applies `onStoreError` to what Redis leaves undecided. */
export class Router implements Store {
  readonly #shared: Store
  readonly #leases: Leases
  readonly #failOpen = new Afterwards((checks) => this.#fallBack(checks, 'open'))

  constructor(
    private readonly memory: Store,
    redis: Store | undefined,
    private readonly instances: () => number,
  ) {
    this.#shared = redis ? new RememberedDenials(redis) : memory
    this.#leases = new Leases(this.#shared)
  }

  /** `byDefault` is the `onStoreError` of rules that have none. */
  decide(checks: readonly Check[], byDefault: OnStoreError = 'open'): Pending {
    if (checks.length === 0) return
    if (checks[0]!.op > PEEK) return all(checks.map((check) => this.#adjust(check)))
    if (!checks.every(isShared)) return this.#decideApart(checks, byDefault)
    if (this.#shared === this.memory) return this.memory.decide(checks)
    const pending = this.#shared.decide(checks)
    if (pending && byDefault === 'open') return this.#failOpen.add(pending, checks)
    return after(pending, () => this.#fallBack(checks, byDefault))
  }

  close(): void {
    this.#leases.close()
  }

  /** In process first, so that a flood stops there; then the rest, side by side. */
  #decideApart(checks: readonly Check[], byDefault: OnStoreError): Pending {
    const local: Check[] = []
    const shared: Check[] = []
    const leased: Check[] = []
    for (const check of checks) {
      if (check.counter.scope === 'split') this.#takeShare(check)
      const store = this.#storeOf(check)
      const part = store === this.memory ? local : store === this.#shared ? shared : leased
      part.push(check)
    }
    if (local.length > 0) this.memory.decide(local)
    if (local.some((check) => check.denies)) return

    const parts = leased.map((check) => this.#leases.decide([check]))
    if (shared.length > 0) parts.push(this.#shared.decide(shared))
    return after(all(parts), () => {
      this.#fallBack(checks, byDefault)
      return undoIfDenied(this, checks)
    })
  }

  #fallBack(checks: readonly Check[], byDefault: OnStoreError): undefined {
    let degraded = false
    for (const check of checks) {
      const { onStoreError = byDefault } = check.counter
      if (check.verdict === UNDECIDED) {
        degraded = true
        this.#decideWithoutRedis(check, onStoreError)
      } else if (check.verdict === BLOCKED && check.op === CONSUME && onStoreError === 'local') {
        this.#keepLockout(check)
      }
    }
    if (degraded) undoIfDenied(this, checks)
  }

  #decideWithoutRedis(check: Check, onStoreError: OnStoreError): void {
    check.degraded = true
    if (check.cost > check.maxCost) {
      this.memory.decide([check])
    } else if (onStoreError === 'closed') {
      check.answer(UNAVAILABLE, 0, 0, UNAVAILABLE_RETRY_MS)
    } else if (onStoreError === 'local') {
      this.#takeShare(check)
      // It would fit in Redis, so it must not be told that it never can.
      if (check.cost > check.maxCost) check.answer(UNAVAILABLE, 0, 0, UNAVAILABLE_RETRY_MS)
      else this.memory.decide([check])
    }
  }

  /** A lockout that Redis reported still holds here if Redis goes down. */
  #keepLockout(check: Check): void {
    if (this.#storeOf(check) !== this.memory) this.memory.decide([check.followUp(BLOCK, check.waitMs)])
  }

  #adjust(check: Check): Pending {
    const store = this.#storeOf(check)
    if (store !== this.memory && (check.op === RESET || check.op === BLOCK)) {
      this.memory.decide([check.followUp(check.op, check.cost)])
    }
    return store.decide([check])
  }

  #storeOf({ counter: { scope }, degraded }: Check): Store {
    if (degraded || scope === 'local' || scope === 'split' || this.#shared === this.memory) return this.memory
    return scope === 'leased' ? this.#leases : this.#shared
  }

  #takeShare(check: Check): void {
    const instances = this.instances()
    check.limit = Math.ceil(check.limit / instances)
    check.burst = Math.ceil(check.burst / instances)
  }
}

function isShared(check: Check): boolean {
  return check.counter.scope === 'shared'
}
