import { detached } from '../../base/detached.js'
import type { Adjusted, Adjustment } from '../../core/adjustment.js'
import type { State } from '../../core/algorithms/algorithm.js'
import {
  CHARGES,
  type Check,
  type Counter,
  LOCKS_OUT,
  type Mode,
  PEEK,
  storedKeyOf,
} from '../../core/check.js'
import { shownKey } from '../../core/client-key.js'
import { adjust, judge, type Lock } from '../../core/judge.js'
import { CHARGED, denies, LIMITED, type Outcome } from '../../core/outcome.js'
import type { ChainingStore } from '../../core/store.js'
import { DENIED, type Entry, HAS_ROOM, SPENT, Table } from './table.js'

/** A lock, with the client key as it may be shown. */
export interface KeptLock extends Lock, Omit<Entry, 'endsAt'> {
  /** Undefined if the key is shown as it is. */
  readonly shownKey: string | undefined
}

/** Longer keys are kept in their stored form, where each long value is a digest. */
const MAX_WHOLE_KEY_LENGTH = 64
const SWEEP_MS = 200
const SWEEP_BUDGET = 10_000

const keyOf = (check: Check) => (check.key.length > MAX_WHOLE_KEY_LENGTH ? storedKeyOf(check) : check.key)

/** The store in this process: the twin of lua/decide/check.lua. */
export class MemoryStore implements ChainingStore {
  /** By the counters' identity. */
  readonly states = new Map<string, Table<State>>()
  /** By the counters' lock identity. */
  readonly locks = new Map<string, Table<KeptLock>>()
  /** The counter that was asked last, and its table, which saves a lookup. */
  #lastCounter: Counter | undefined
  #lastStates: Table<State> | undefined
  #sweeper: ReturnType<typeof setTimeout> | undefined

  /** `clock` gives whole milliseconds. */
  constructor(
    private readonly clock: () => number,
    private readonly maxKeys: number,
  ) {}

  decide(checks: readonly Check[], mode: Mode): Outcome[] {
    const now = this.clock()
    // The checks only look, until the last has passed. Then the others are charged too.
    const last = checks.length - 1
    const outcomes: Outcome[] = new Array(checks.length)
    let charges = (mode & CHARGES) !== 0
    for (let i = 0; i <= last; i++) {
      outcomes[i] = this.#judge(checks[i]!, now, charges && i === last ? mode : mode & LOCKS_OUT)
      charges &&= !denies(outcomes[i]!)
    }
    for (let i = 0; charges && i < last; i++) outcomes[i] = this.#judge(checks[i]!, now, mode)
    return outcomes
  }

  decideThen<T>(checks: readonly Check[], mode: Mode, next: (outcomes: readonly Outcome[]) => T): T {
    return next(this.decide(checks, mode))
  }

  decideOne(check: Check, mode: Mode): Outcome {
    return this.#judge(check, this.clock(), mode)
  }

  /** As `decideOne`, for a check without a key and a value that is not escaped. Undefined unless that is a key here. */
  decideKnown(check: Check, value: string, mode: Mode): Outcome | undefined {
    const states = this.#statesOf(check.counter)
    const state = value.length > MAX_WHOLE_KEY_LENGTH ? undefined : states.find(value)
    if (!state) return
    const now = this.clock()
    return this.#judgeState(states, state.expiresAt > now ? state : undefined, check, value, now, mode)
  }

  adjust(adjustment: Adjustment): Adjusted {
    const now = this.clock()
    const { check } = adjustment
    const key = keyOf(check)
    const state = this.states.get(check.counter.identity)?.get(key, now)
    const lock = this.#lockOf(check, key, now)
    const ruling = adjust(state, lock, adjustment, now)
    if (ruling.state && ruling.state !== state) this.#statesOf(check.counter).set(key, ruling.state)
    if (ruling.lock !== lock) this.#keepLock(check, key, ruling.lock)
    if (adjustment.kind === 'debt' && ruling.state?.pressure === HAS_ROOM) {
      const { remaining } = this.#judge(check, now, PEEK)
      if (remaining === 0) this.#statesOf(check.counter).press(ruling.state, SPENT)
    }
    return ruling.answer
  }

  /** How long this client is still locked out for, or 0. */
  blockedMs(check: Check): number {
    const now = this.clock()
    return Math.max(0, (this.#lockOf(check, keyOf(check), now)?.endsAt ?? 0) - now)
  }

  close(): void {
    clearTimeout(this.#sweeper)
    this.#lastCounter = this.#lastStates = undefined
    this.states.clear()
    this.locks.clear()
  }

  #judge(check: Check, now: number, mode: Mode): Outcome {
    const key = keyOf(check)
    const states = this.#statesOf(check.counter)
    return this.#judgeState(states, states.get(key, now), check, key, now, mode)
  }

  #judgeState(
    states: Table<State>,
    kept: State | undefined,
    check: Check,
    key: string,
    now: number,
    mode: Mode,
  ): Outcome {
    const keptLock = this.#lockOf(check, key, now)
    const { answer, state, lock } = judge(kept, keptLock, check, now, mode)
    if (state && state !== kept) states.set(key, state)
    if (lock !== keptLock) this.#keepLock(check, key, lock)

    const { verdict, remaining } = answer
    if (state && mode !== PEEK && (verdict === CHARGED || verdict >= LIMITED)) {
      states.press(state, verdict >= LIMITED ? DENIED : remaining > 0 ? HAS_ROOM : SPENT)
    }
    return answer
  }

  #statesOf(counter: Counter): Table<State> {
    if (counter !== this.#lastCounter) {
      this.#lastCounter = counter
      this.#lastStates = this.#tableOf(this.states, counter.identity)
    }
    return this.#lastStates!
  }

  #lockOf({ counter }: Check, key: string, now: number): Lock | undefined {
    return this.locks.size > 0 ? this.locks.get(counter.lockIdentity)?.get(key, now) : undefined
  }

  #keepLock(check: Check, key: string, lock: Lock | undefined): void {
    const { counter } = check
    const locks = this.#tableOf(this.locks, counter.lockIdentity)
    if (!lock) {
      locks.delete(key)
      return
    }
    const { expiresAt, endsAt, strikes, full } = lock
    // The check that `decideKnown` takes has no key.
    const shown = shownKey(counter, check.key || key)
    locks.set(key, {
      expiresAt,
      endsAt,
      strikes,
      full,
      pressure: DENIED,
      shownKey: shown === key ? undefined : detached(shown),
    })
  }

  #tableOf<E extends Entry>(tables: Map<string, Table<E>>, identity: string): Table<E> {
    let table = tables.get(identity)
    if (!table) {
      table = new Table(this.maxKeys)
      tables.set(identity, table)
      this.#sweepSoon()
    }
    return table
  }

  #sweepSoon(): void {
    if (this.#sweeper || this.states.size + this.locks.size === 0) return
    this.#sweeper = setTimeout(() => {
      const now = this.clock()
      this.#lastCounter = undefined
      for (const tables of [this.states, this.locks]) {
        for (const [identity, table] of tables) {
          table.sweep(now, SWEEP_BUDGET)
          if (table.size === 0) tables.delete(identity)
        }
      }
      this.#sweeper = undefined
      this.#sweepSoon()
    }, SWEEP_MS)
    // A browser's timers have no `unref`, and keep nothing alive.
    this.#sweeper.unref?.()
  }
}
