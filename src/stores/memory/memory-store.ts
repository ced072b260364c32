import { DAY_MS } from '../../base/duration.js'
import { FORCE, LOOK, type Mode, type State, TAKE } from '../../core/algorithms/algorithm.js'
import { algorithms } from '../../core/algorithms/index.js'
import {
  BLOCK,
  BLOCKED,
  CHARGE,
  CHARGED,
  type Check,
  CONSUME,
  type Counter,
  FITS,
  LIMITED,
  NEVER,
  PEEK,
  RESET,
  type Store,
} from '../../core/store.js'
import { DENIED, HAS_ROOM, SPENT, Table } from './table.js'

/** A lockout. It expires when its strikes are forgotten, which is after it ends. */
interface Lock extends State {
  endsAt: number
  strikes: number
  /** It stands for a full counter: a refund lifts it, and its end empties the counter. */
  full: boolean
}

interface Tables {
  readonly states: Table<State>
  readonly locks: Table<Lock>
}

const SWEEP_MS = 200
const SWEEP_BUDGET = 10_000

/** The store in this process: the twin of lua/decide.lua. */
export class MemoryStore implements Store {
  readonly #tables = new Map<string, Tables>()
  #sweeper: ReturnType<typeof setTimeout> | undefined

  constructor(
    private readonly clock: () => number,
    private readonly maxKeys: number,
  ) {}

  decide(checks: readonly Check[]): undefined {
    const now = Math.floor(this.clock())
    const last = checks.length - 1
    const { op } = checks[last]!
    if (op > PEEK) {
      for (const check of checks) this.#adjust(check, now)
      return
    }

    // The checks only look, until the last has passed. Then the others are charged too.
    let passes = op === CONSUME
    for (let i = 0; i <= last; i++) {
      this.#judge(checks[i]!, now, passes && i === last ? TAKE : LOOK)
      passes &&= !checks[i]!.denies
    }
    for (let i = 0; passes && i < last; i++) this.#judge(checks[i]!, now, TAKE)
  }

  close(): void {
    clearTimeout(this.#sweeper)
    this.#tables.clear()
  }

  #judge(check: Check, now: number, mode: Mode): void {
    const { counter, key, cost } = check
    const { arithmetic } = algorithms[counter.algorithm]
    const tables = this.#tablesOf(counter)
    let lock = lockOf(tables, key, now)
    const state = tables.states.get(key, now)
    if (cost > check.maxCost) {
      const { remaining, resetMs } = arithmetic.take(state, check, now, 0, LOOK)
      check.answer(NEVER, remaining, resetMs, 0)
      return
    }

    let locked = lock !== undefined && lock.endsAt > now
    const outcome = arithmetic.take(state, check, now, cost, locked || cost === 0 ? LOOK : mode)
    const { waitMs, remaining, charged } = outcome
    if (state && waitMs > 0 && check.op === CONSUME) {
      tables.states.press(state, DENIED)
      if (!locked && counter.blockForMs.length > 0) {
        lock = strike(tables, check, now, state)
        locked = true
      }
    }
    if (lock && locked) {
      const retryMs = Math.max(lock.endsAt - now, lock.full ? 0 : waitMs)
      check.answer(BLOCKED, 0, retryMs, retryMs)
    } else if (waitMs > 0) {
      check.answer(LIMITED, remaining, outcome.resetMs, waitMs)
    } else {
      check.answer(mode === TAKE ? CHARGED : FITS, remaining, outcome.resetMs, outcome.delayMs)
    }
    if (!charged) return

    check.at = now
    check.mark = outcome.mark
    if (charged !== state) tables.states.set(key, charged)
    tables.states.press(charged, remaining > 0 ? HAS_ROOM : SPENT)
    if (counter.locksWhenFull && remaining === 0)
      check.resetMs = strike(tables, check, now, charged).endsAt - now
  }

  #adjust(check: Check, now: number): void {
    const { counter, key, op, cost } = check
    const { arithmetic } = algorithms[counter.algorithm]
    const tables = this.#tablesOf(counter)
    const lock = lockOf(tables, key, now)
    const state = tables.states.get(key, now)
    check.verdict = FITS
    if (op === RESET) {
      tables.states.delete(key)
      tables.locks.delete(key)
    } else if (op === BLOCK) {
      const endsAt = Math.max(lock?.endsAt ?? 0, now + cost)
      const expiresAt = Math.max(lock?.expiresAt ?? 0, endsAt)
      tables.locks.set(key, { expiresAt, pressure: 0, endsAt, strikes: lock?.strikes ?? 0, full: false })
    } else if (op === CHARGE) {
      const { charged } = arithmetic.take(state, check, now, cost, FORCE)
      if (charged && charged !== state) tables.states.set(key, charged)
      // The lockout's end empties the counter, so it must be remembered for as long as the debt.
      if (charged && lock?.full) lock.expiresAt = Math.max(lock.expiresAt, charged.expiresAt)
    } else if (state && arithmetic.give(state, check, now, cost) && lock?.full) {
      lock.endsAt = 0
      lock.strikes--
      lock.full = false
    }
  }

  #tablesOf({ identity }: Counter): Tables {
    let tables = this.#tables.get(identity)
    if (!tables) {
      tables = { states: new Table(this.maxKeys), locks: new Table(this.maxKeys) }
      this.#tables.set(identity, tables)
      this.#sweepSoon()
    }
    return tables
  }

  #sweepSoon(): void {
    if (this.#sweeper || this.#tables.size === 0) return
    this.#sweeper = setTimeout(() => {
      const now = this.clock()
      for (const [identity, { states, locks }] of this.#tables) {
        states.sweep(now, SWEEP_BUDGET)
        locks.sweep(now, SWEEP_BUDGET)
        if (states.size + locks.size === 0) this.#tables.delete(identity)
      }
      this.#sweeper = undefined
      this.#sweepSoon()
    }, SWEEP_MS)
    // A browser's timers have no `unref`, and keep nothing alive.
    this.#sweeper.unref?.()
  }
}

function lockOf({ states, locks }: Tables, key: string, now: number): Lock | undefined {
  const lock = locks.size > 0 ? locks.get(key, now) : undefined
  if (lock?.full && lock.endsAt <= now) {
    states.delete(key)
    lock.full = false
  }
  return lock
}

/** Starts the next lockout. Strikes are remembered for a day after it ends. */
function strike({ locks }: Tables, { counter, key }: Check, now: number, state: State): Lock {
  const steps = counter.blockForMs
  const strikes = Math.min((locks.get(key, now)?.strikes ?? 0) + 1, steps.length + 1)
  const endsAt = now + steps[Math.min(strikes, steps.length) - 1]!
  const expiresAt = Math.max(endsAt + (steps.length > 1 ? DAY_MS : 0), state.expiresAt)
  const lock = { expiresAt, pressure: 0, endsAt, strikes, full: counter.locksWhenFull }
  locks.set(key, lock)
  return lock
}
