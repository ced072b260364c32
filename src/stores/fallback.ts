import { after, asIs, type Eventually } from '../base/eventually.js'
import type { Adjusted, Adjustment } from '../core/adjustment.js'
import {
  type Check,
  LOCKS_OUT,
  type Mode,
  neverFits,
  type OnStoreError,
  PEEK,
  shareOf,
  usesRedis,
} from '../core/check.js'
import { BLOCKED, denies, ELSEWHERE, type Outcome, outcomeOf, UNAVAILABLE } from '../core/outcome.js'
import { type ChainingStore, chaining, type Store } from '../core/store.js'
import type { Backlog } from './backlog.js'
import type { KnownLockouts } from './known-lockouts.js'
import type { MemoryStore } from './memory/memory-store.js'
import { undone } from './spread.js'

export const UNAVAILABLE_RETRY_MS = 1000

/** Applies `onStoreError` to the checks that Redis leaves unanswered. */
export class Fallback implements ChainingStore {
  private readonly store: ChainingStore

  /** `byDefault` is the `onStoreError` of rules that have none. */
  constructor(
    store: Store,
    private readonly memory: MemoryStore,
    private readonly backlog: Backlog,
    private readonly lockouts: KnownLockouts,
    private readonly instances: () => number,
    private readonly byDefault: OnStoreError,
  ) {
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
    if (!this.backlog.isEmpty) for (const check of checks) this.backlog.sendFor(check.key)
    return this.store.decideThen(checks, mode, (outcomes) => {
      let degraded = false
      for (let i = 0; i < outcomes.length; i++) {
        const outcome = outcomes[i]!
        degraded ||= outcome.degraded
        if (outcome.verdict === BLOCKED || this.memory.locks.size > 0) this.#copyLockout(outcome, mode)
      }
      return next(degraded ? this.#decideWithoutRedis(outcomes, mode) : outcomes)
    })
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    // A charge that was made in process during an outage is settled there.
    if ('charge' in adjustment && adjustment.charge.degraded) return this.memory.adjust(adjustment)
    if (!usesRedis(adjustment.check.counter)) return this.store.adjust(adjustment)
    if ('charge' in adjustment) return this.backlog.adjust(adjustment)
    // In process only once Redis has answered or failed: until then, older answers could still undo it.
    return after(this.backlog.adjust(adjustment), (adjusted) => {
      const { changed } = this.memory.adjust(adjustment)
      // Whatever `onStoreError` says here, `acquire` may enforce the copy.
      if (adjustment.kind === 'block') this.lockouts.watch(adjustment.check)
      return changed ? { ...adjusted, changed } : adjusted
    })
  }

  #decideWithoutRedis(given: readonly Outcome[], mode: Mode): Outcome[] {
    const outcomes = [...given]
    const local = new Map<number, Check>()
    for (const [i, { check, degraded, verdict }] of given.entries()) {
      if (!degraded) continue
      const chosen = this.#onStoreError(check)
      const onStoreError = verdict === ELSEWHERE && chosen === 'open' ? 'local' : chosen
      const share = onStoreError === 'local' ? shareOf(check, this.instances()) : check
      const blockedMs = this.backlog.blockedMs(check)
      if (neverFits(check)) {
        local.set(i, check)
      } else if (blockedMs > 0 && onStoreError !== 'local') {
        outcomes[i] = { ...outcomeOf(check, BLOCKED, 0, 0, blockedMs, blockedMs), degraded: true }
      } else if (onStoreError === 'closed' || neverFits(share)) {
        // A cost that is too much only for this process's share must not be told that it can never fit.
        outcomes[i] = { ...outcomeOf(check, UNAVAILABLE, 0, 0, 0, UNAVAILABLE_RETRY_MS), degraded: true }
      } else if (onStoreError === 'local') {
        local.set(i, share)
      }
    }

    if (local.size > 0) {
      const answers = this.memory.decide([...local.values()], outcomes.some(denies) ? mode & LOCKS_OUT : mode)
      for (const [n, i] of [...local.keys()].entries()) outcomes[i] = { ...answers[n]!, degraded: true }
    }
    return outcomes.some(denies) ? outcomes.map((outcome) => undone(this, outcome)) : outcomes
  }

  /** A lockout that Redis reports still holds here if Redis goes down, and one that it has lifted does not. */
  #copyLockout(outcome: Outcome, mode: Mode): void {
    const { check, verdict, waitMs } = outcome
    if (!usesRedis(check.counter)) return
    this.lockouts.correct(outcome)
    if (verdict === BLOCKED && mode !== PEEK && this.#onStoreError(check) === 'local')
      this.lockouts.keep(check, waitMs)
  }

  #onStoreError({ counter }: Check): OnStoreError {
    return counter.onStoreError ?? this.byDefault
  }
}
