import { invalid } from '../../base/errors.js'
import type { Check } from '../../core/store.js'
import type { CompiledPolicy } from '../../policy/compile.js'
import type { Decision } from '../decision.js'
import type { Engine, Question } from '../engine.js'
import { Aborts } from './aborts.js'
import { Line, type Room } from './line.js'
import { Place, type Waiter } from './queue.js'

/** However many lines there are, together they recheck at most this often. */
const RECHECKS_PER_MS = 2

/** The callers of `acquire`, in a line for each set of counters, keys and limits. */
export class WaitingRoom implements Room {
  readonly #lines = new Map<string, Line>()
  readonly #aborts = new Aborts()
  /** The policy under which the lines were formed. */
  #policy: CompiledPolicy | undefined
  #serial = 0

  constructor(private readonly engine: Engine) {
    engine.onClose(() => {
      const closed = new DOMException('headgate: the limiter was closed', 'AbortError')
      for (const waiter of this.#disband()) waiter.reject(closed)
    })
  }

  wait(ask: () => Question, maxWaitMs: number, signal: AbortSignal | undefined): Promise<Decision> {
    if (signal && typeof signal.throwIfAborted !== 'function') {
      throw invalid('signal', signal, 'pass an AbortSignal, such as `controller.signal`')
    }
    signal?.throwIfAborted()
    this.followPolicy()
    return new Promise((resolve, reject) => {
      const onAbort = () => waiter.reject(signal!.reason)
      const waiter: Waiter = {
        ask,
        serial: this.#serial++,
        deadline: performance.now() + maxWaitMs,
        leave: undefined,
        resolve: (decision) => {
          if (signal) this.#aborts.off(signal, onAbort)
          resolve(decision)
        },
        reject: (error) => {
          if (signal) this.#aborts.off(signal, onAbort)
          waiter.leave?.()
          reject(error)
        },
      }
      if (signal) this.#aborts.on(signal, onAbort)
      this.#seat(waiter)
    })
  }

  /** Lets the line that `checks` came from ask again at once; without them, forms every line anew. */
  refresh(checks?: readonly Check[]): void {
    if (this.#lines.size === 0) return
    if (checks) this.#lines.get(lineKey(checks))?.retry()
    else for (const waiter of this.#disband()) this.#seat(waiter)
  }

  /** Tells the lines of a block or reset that this process has just sent. */
  overrule(checks: readonly Check[]): void {
    for (const line of this.#lines.values()) line.overrule(checks)
  }

  followPolicy(): void {
    if (this.#policy === this.engine.policy.current) return
    this.#policy = this.engine.policy.current
    this.refresh()
  }

  slackMs(): number {
    return Math.floor(this.#lines.size / RECHECKS_PER_MS)
  }

  #seat(waiter: Waiter): void {
    try {
      const question = waiter.ask()
      const checks = this.engine.checksFor(question)
      // What is not counted, or can never fit, has no turn to wait for.
      if (!Array.isArray(checks) || checks.length === 0 || checks.some(neverFits)) {
        waiter.resolve(this.engine.decide(question))
      } else {
        this.#join(new Place(waiter, question, checks))
      }
    } catch (error) {
      waiter.reject(error)
    }
  }

  #join(place: Place): void {
    const key = lineKey(place.checks)
    const existing = this.#lines.get(key)
    const line = existing ?? new Line(this.engine, this)
    line.join(place)
    if (existing) return
    this.#lines.set(key, line)
    void line.serve(() => this.#lines.get(key) === line && this.#lines.delete(key))
  }

  /** Ends every line, and returns the waiters in order of arrival. */
  #disband(): Waiter[] {
    const waiters = [...this.#lines.values()].flatMap((line) => line.disband())
    this.#lines.clear()
    this.#policy = this.engine.policy.current
    return waiters.sort((one, other) => one.serial - other.serial)
  }
}

function neverFits(check: Check): boolean {
  return check.cost > check.maxCost && !check.counter.dryRun
}

function lineKey(checks: readonly Check[]): string {
  return checks
    .map(({ counter, key, limit, burst }) => `${counter.identity}${limit} ${burst} ${key}`)
    .join('\n')
}
