import { detached } from '../base/detached.js'
import { after, asIs, type Eventually } from '../base/eventually.js'
import { lruOf } from '../base/lru-cache.js'
import type { Adjusted, Adjustment } from '../core/adjustment.js'
import { type Check, LOCKS_OUT, type Mode } from '../core/check.js'
import { denies, NEVER, type Outcome, outcomeOf } from '../core/outcome.js'
import { type ChainingStore, chaining, type Store } from '../core/store.js'
import type { Held } from './held.js'

/** One check of a denied request, and its outcome. */
type Answer = Omit<Check, 'calendar'> & Pick<Outcome, 'verdict' | 'used' | 'remaining' | 'resetMs' | 'waitMs'>

interface Denial {
  readonly answers: readonly Answer[]
  readonly answeredAt: number
  readonly expiresAt: number
  /** From then on one request asks Redis again, so that a flood finds a new denial when this one expires. */
  renewsAt: number
}

/** Bounds how long a reset or refund on another server can go unseen here. */
const MAX_MEMORY_MS = 1000
const RENEW_AFTER_MS = 950
const MAX_KEYS = 10_000
const MAX_PER_KEY = 16
/** Longer keys are not remembered, so that the memory stays small. */
const MAX_KEY_LENGTH = 2000

/**
 * Answers a request that was just denied without asking again, so that a flood costs Redis next to nothing.
 * Only the very same checks are answered so: any other request could have another outcome or retry time.
 */
export class RememberedDenials implements ChainingStore {
  private readonly store: ChainingStore
  /** By the client key that was denied. */
  readonly #denials = lruOf<Denial[]>(MAX_KEYS)
  /** When the last remembered denial expires. */
  #expiresAt = 0
  /** When each key was last refunded or the like, and when all was last forgotten. Older answers are stale. */
  readonly #changedAt = lruOf<number>(MAX_KEYS)
  #clearedAt = -1
  /** The clock as it was last read, or 0 after an answer or an adjustment. A time that errs low only shortens a memory. */
  #askedAt = 0

  constructor(store: Store) {
    this.store = chaining(store)
  }

  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    return this.decideThen(checks, mode, asIs)
  }

  decideThen<T>(
    checks: readonly Check[],
    mode: Mode,
    next: (outcomes: readonly Outcome[]) => T,
  ): Eventually<T> {
    if (!(mode & LOCKS_OUT)) return this.store.decideThen(checks, mode, next)
    // Reading the clock is a tenth of a decision's CPU, so it is read for each only while a denial may be remembered.
    if (this.#askedAt <= this.#expiresAt) this.#askedAt = performance.now()
    const askedAt = this.#askedAt
    const recalled = askedAt < this.#expiresAt && this.#recall(checks, askedAt)
    if (recalled) return next(recalled)
    return this.store.decideThen(checks, mode, (outcomes) => {
      this.#askedAt = 0
      if (outcomes.some(denies)) this.#remember(outcomes, askedAt)
      return next(outcomes)
    })
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    const { key, counter } = adjustment.check
    // Denials for want of a slot are never remembered.
    if ('charge' in adjustment && counter.traits.family === 'slots') return this.store.adjust(adjustment)
    this.#askedAt = 0
    // On Cluster, a denial that is on its way may wait for another hash tag, and so arrive after this is done.
    if (!('charge' in adjustment)) this.#clearedAt = performance.now()
    else if (key.length <= MAX_KEY_LENGTH) this.#changedAt.set(detached(key), performance.now())
    this.#forget(adjustment)
    // Forget again once Redis replies: a denial may have been remembered in the meantime.
    return after(this.store.adjust(adjustment), (adjusted) => {
      this.#forget(adjustment)
      return adjusted
    })
  }

  *held(): Iterable<Held> {
    const now = performance.now()
    for (const denials of this.#denials.values()) {
      for (const { answers, expiresAt } of denials) if (expiresAt > now) yield* answers
    }
  }

  #recall(checks: readonly Check[], now: number): Outcome[] | undefined {
    for (const { key } of checks) {
      const denial = this.#denials
        .get(key)
        ?.find((known) => known.expiresAt > now && answersAll(known, checks))
      if (!denial) continue
      if (now >= denial.renewsAt) {
        denial.renewsAt = denial.expiresAt
        return undefined
      }
      const ageMs = Math.floor(now - denial.answeredAt)
      return denial.answers.map(({ verdict, used, remaining, resetMs, waitMs }, i) =>
        outcomeOf(
          checks[i]!,
          verdict,
          used,
          remaining,
          Math.max(0, resetMs - ageMs),
          Math.max(0, waitMs - ageMs),
        ),
      )
    }
    return undefined
  }

  #remember(outcomes: readonly Outcome[], askedAt: number): void {
    let key = ''
    let lifeMs = 0
    for (const outcome of outcomes) {
      if (outcome.degraded || outcome.check.key.length > MAX_KEY_LENGTH) return
      // A slot can come free at any moment.
      if (!denies(outcome) || outcome.check.counter.traits.family === 'slots') continue
      const waitMs = outcome.verdict === NEVER ? MAX_MEMORY_MS : outcome.waitMs
      if (waitMs <= lifeMs) continue
      key = outcome.check.key
      lifeMs = waitMs
    }
    if (lifeMs === 0 || askedAt <= (this.#changedAt.get(key) ?? -1) || askedAt <= this.#clearedAt) return

    // Timed from when we asked, less 1 ms for Redis's rounded clock, so that it never outlasts the real denial.
    const expiresAt = askedAt + Math.min(lifeMs - 1, MAX_MEMORY_MS)
    const answeredAt = performance.now()
    const checks = outcomes.map(({ check }) => check)
    const others = this.#denials
      .get(key)
      ?.filter((known) => known.expiresAt > answeredAt && !answersAll(known, checks))
    this.#denials.set(detached(key), [
      { answers: outcomes.map(answerOf), answeredAt, expiresAt, renewsAt: askedAt + RENEW_AFTER_MS },
      ...(others ?? []).slice(0, MAX_PER_KEY - 1),
    ])
    this.#expiresAt = Math.max(this.#expiresAt, expiresAt)
  }

  #forget(adjustment: Adjustment): void {
    if (this.#denials.size === 0) return
    if ('charge' in adjustment) this.#denials.delete(adjustment.check.key)
    else this.#denials.clear()
  }
}

function answerOf({ check, verdict, used, remaining, resetMs, waitMs }: Outcome): Answer {
  const { counter, key, cost, needsRoom, limit, burst } = check
  return {
    counter,
    key: detached(key),
    cost,
    needsRoom,
    limit,
    burst,
    verdict,
    used,
    remaining,
    resetMs,
    waitMs,
  }
}

function answersAll({ answers }: Denial, checks: readonly Check[]): boolean {
  return (
    answers.length === checks.length &&
    answers.every(({ counter, key, cost, needsRoom, limit, burst }, i) => {
      const check = checks[i]!
      return (
        check.counter === counter &&
        check.key === key &&
        check.cost === cost &&
        check.needsRoom === needsRoom &&
        check.limit === limit &&
        check.burst === burst
      )
    })
  )
}
