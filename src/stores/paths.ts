import type { Log } from '../base/log.js'
import type { OnStoreError, Scope } from '../core/check.js'
import { type ChainingStore, chaining, type Store } from '../core/store.js'
import { Backlog } from './backlog.js'
import { RememberedDenials } from './denials.js'
import { Fallback } from './fallback.js'
import { HeldListing } from './held.js'
import { KnownLockouts } from './known-lockouts.js'
import { Leases } from './leases.js'
import type { MemoryStore } from './memory/memory-store.js'
import { Scopes } from './scopes.js'

/** A limiter's stores, and the shortest path through them for each kind of plan. */
export class Paths {
  /** Takes any check or adjustment. */
  readonly any: ChainingStore
  /** Like `any`, but rules without an `onStoreError` count in process while Redis is down. */
  readonly anyOrLocal: Store
  /** For a plan whose rules all have that scope. */
  readonly byScope: Readonly<Record<Scope | 'mixed', ChainingStore>>
  readonly held: HeldListing
  readonly #scopes: Scopes
  readonly #leases: Leases | undefined
  readonly #backlog: Backlog
  readonly #lockouts: KnownLockouts

  /** Without `redis`, every scope counts in `memory`. */
  constructor(memory: MemoryStore, redis: Store | undefined, instances: () => number, log: Log) {
    const denials = redis && new RememberedDenials(redis)
    const shared = denials ?? memory
    this.#leases = redis && new Leases(shared)
    const scopes = new Scopes(
      { shared, leased: this.#leases ?? memory, local: memory, split: memory },
      instances,
    )
    this.#backlog = new Backlog(scopes, log)
    this.#lockouts = new KnownLockouts(memory, shared)
    const guarded = (store: Store, byDefault: OnStoreError = 'open') =>
      redis
        ? new Fallback(store, memory, this.#backlog, this.#lockouts, instances, byDefault)
        : chaining(store)

    this.#scopes = scopes
    this.held = new HeldListing([this.#backlog, denials, this.#leases].filter((each) => each !== undefined))
    this.any = guarded(scopes)
    this.anyOrLocal = guarded(scopes, 'local')
    this.byScope = {
      shared: guarded(shared),
      local: memory,
      split: chaining(scopes),
      leased: this.any,
      mixed: this.any,
    }
  }

  /** Lets the requests that are under way finish, and then gives back what the leases hold. */
  async close(): Promise<void> {
    this.#lockouts.close()
    this.#backlog.close()
    await this.#scopes.idle()
    await this.#leases?.close()
  }
}
