import { detached } from '../base/detached.js'
import { after } from '../base/eventually.js'
import { type Check, PEEK } from '../core/check.js'
import { BLOCKED, NEVER, type Outcome, UNDECIDED } from '../core/outcome.js'
import type { Store } from '../core/store.js'
import type { MemoryStore } from './memory/memory-store.js'

const CONFIRM_MS = 1000
/** How many are checked against Redis each time. They fit in one script call. */
const CONFIRMED_AT_ONCE = 100
/** Further ones are still copied, and are lifted when their client next comes. */
const MAX_WATCHED = 10_000
/** Two clocks and a round trip make a copy differ from Redis's lockout by less than this. */
const TOLERANCE_MS = 1000

/**
 * Copies of Redis's lockouts in this process, so that they hold in an outage. Another process can lift a lockout,
 * so each copy is checked against Redis until it ends.
 */
export class KnownLockouts {
  /** In the order in which they are to be confirmed. */
  readonly #watched = new Map<string, Check>()
  #timer: ReturnType<typeof setInterval> | undefined
  #closed = false

  constructor(
    private readonly memory: MemoryStore,
    private readonly redis: Store,
  ) {}

  /** Copies a lockout that Redis has. */
  keep(check: Check, durationMs: number): void {
    if (this.memory.blockedMs(check) < durationMs) this.memory.adjust({ kind: 'block', check, durationMs })
    this.watch(check)
  }

  /** Checks a lockout in this process against Redis, until it ends. */
  watch(check: Check): void {
    if (this.#closed || this.#watched.size >= MAX_WATCHED) return
    const id = idOf(check)
    if (this.#watched.has(id)) return
    this.#watched.set(detached(id), { ...check, key: detached(check.key), storedKey: undefined })
    this.#timer ??= setInterval(() => this.#confirm(), CONFIRM_MS).unref()
  }

  /** Lifts the copy, if this answer from Redis shows that the lockout is over, or ends sooner. */
  correct({ check, verdict, waitMs }: Outcome): void {
    if (verdict <= UNDECIDED || verdict === NEVER || !this.memory.locks.has(check.counter.lockIdentity))
      return
    if (this.memory.blockedMs(check) <= (verdict === BLOCKED ? waitMs + TOLERANCE_MS : 0)) return
    this.memory.adjust({ kind: 'reset', check })
    if (verdict === BLOCKED) this.keep(check, waitMs)
  }

  close(): void {
    this.#closed = true
    clearInterval(this.#timer)
  }

  #confirm(): void {
    // Each one goes to the back of the map, so the loop must stop before it meets them again.
    let left = Math.min(this.#watched.size, CONFIRMED_AT_ONCE)
    for (const [id, check] of this.#watched) {
      if (left-- === 0) break
      this.#watched.delete(id)
      if (this.memory.blockedMs(check) === 0) continue
      this.#watched.set(id, check)
      void after(this.redis.decide([check], PEEK), ([outcome]) => this.#closed || this.correct(outcome!))
    }
    if (this.#watched.size > 0) return
    clearInterval(this.#timer)
    this.#timer = undefined
  }
}

const idOf = ({ counter, key }: Check) => `${counter.lockIdentity}\n${key}`
