import { LRUCache } from 'lru-cache'
import {
  BLOCK,
  type Check,
  CONSUME,
  NEVER,
  PEEK,
  type Pending,
  RESET,
  type Store,
  UNDECIDED,
} from '../core/store.js'
import { Afterwards } from './pending.js'

interface Denial {
  readonly checks: readonly Check[]
  readonly answeredAt: number
  readonly expiresAt: number
  /** From then on, the next request goes to ask, so that a flood never finds the memory empty. */
  renewsAt: number
}

/** Bounds how long a reset or refund on another server can go unseen here. */
const MAX_MEMORY_MS = 1000
const RENEW_AFTER_MS = 950
const MAX_KEYS = 10_000
const MAX_PER_KEY = 16

/**
 * Answers a request that was just denied without asking again, so that a flood costs Redis next to nothing.
 * Only the very same checks are answered so: any other request could have another outcome or retry time.
 */
export class RememberedDenials implements Store {
  /** By the client key that was denied. `maxSize`, unlike `max`, allocates as it fills. */
  readonly #denials = new LRUCache<string, Denial[]>({ maxSize: MAX_KEYS, sizeCalculation: () => 1 })
  /** When the last remembered denial expires; 0 once that has been noticed. */
  #expiresAt = 0
  /** When each key was last refunded or the like, and when all was last forgotten. Older answers are stale. */
  readonly #changedAt = new LRUCache<string, number>({ maxSize: MAX_KEYS, sizeCalculation: () => 1 })
  #clearedAt = -1
  readonly #answered = new Afterwards((checks, askedAt) => this.#remember(checks, askedAt))

  constructor(private readonly store: Store) {}

  decide(checks: readonly Check[]): Pending {
    const { op } = checks[0]!
    if (op === PEEK) return this.store.decide(checks)
    if (op !== CONSUME) {
      this.#outdate(checks)
      // Again afterwards, for a denial that overtook it.
      this.#forget(checks)
      return this.store.decide(checks)?.then(() => this.#forget(checks))
    }
    if (this.#expiresAt > 0 && this.#recall(checks)) return
    const pending = this.store.decide(checks)
    return pending && this.#answered.add(pending, checks)
  }

  #recall(checks: readonly Check[]): boolean {
    const now = performance.now()
    if (now >= this.#expiresAt) {
      this.#expiresAt = 0
      return false
    }
    for (const { key } of checks) {
      const denial = this.#denials
        .get(key)
        ?.find((known) => known.expiresAt > now && same(known.checks, checks))
      if (!denial) continue
      if (now >= denial.renewsAt) {
        denial.renewsAt = denial.expiresAt
        return false
      }
      const ageMs = Math.floor(now - denial.answeredAt)
      denial.checks.forEach(({ verdict, remaining, resetMs, waitMs }, i) => {
        checks[i]!.answer(verdict, remaining, Math.max(0, resetMs - ageMs), Math.max(0, waitMs - ageMs))
      })
      return true
    }
    return false
  }

  #remember(checks: readonly Check[], askedAt: number): void {
    let key = ''
    let lifeMs = 0
    for (const check of checks) {
      if (check.verdict === UNDECIDED) return
      // A slot can come free at any moment.
      if (!check.denies || check.counter.algorithm === 'concurrency') continue
      const waitMs = check.verdict === NEVER ? MAX_MEMORY_MS : check.waitMs
      if (waitMs <= lifeMs) continue
      key = check.key
      lifeMs = waitMs
    }
    if (lifeMs === 0 || askedAt <= (this.#changedAt.get(key) ?? -1) || askedAt <= this.#clearedAt) return

    // Timed from the question, less the millisecond that Redis had begun, so that it never outlasts the truth.
    const expiresAt = askedAt + Math.min(lifeMs - 1, MAX_MEMORY_MS)
    const answeredAt = performance.now()
    const others = this.#denials
      .get(key)
      ?.filter((known) => known.expiresAt > answeredAt && !same(known.checks, checks))
    this.#denials.set(key, [
      { checks, answeredAt, expiresAt, renewsAt: askedAt + RENEW_AFTER_MS },
      ...(others ?? []).slice(0, MAX_PER_KEY - 1),
    ])
    this.#expiresAt = Math.max(this.#expiresAt, expiresAt)
  }

  /** On Cluster, a denial that is on its way may wait for another batcher, and so arrive after the change is done. */
  #outdate(checks: readonly Check[]): void {
    for (const { op, key, counter } of checks) {
      if (op === RESET || op === BLOCK) this.#clearedAt = performance.now()
      else if (counter.algorithm !== 'concurrency') this.#changedAt.set(key, performance.now())
    }
  }

  #forget(checks: readonly Check[]): void {
    if (this.#expiresAt === 0) return
    for (const { op, key } of checks) {
      if (op === RESET || op === BLOCK) this.#denials.clear()
      else this.#denials.delete(key)
    }
  }
}

function same(known: readonly Check[], checks: readonly Check[]): boolean {
  return (
    known.length === checks.length &&
    known.every(({ counter, key, cost, limit, burst }, i) => {
      const check = checks[i]!
      return (
        check.counter === counter &&
        check.key === key &&
        check.cost === cost &&
        check.limit === limit &&
        check.burst === burst
      )
    })
  )
}
