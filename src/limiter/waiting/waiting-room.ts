import { invalid } from '../../base/errors.js'
import { type Check, neverFits } from '../../core/check.js'
import type { Outcome } from '../../core/outcome.js'
import type { Decision } from '../decision.js'
import type { Engine, Question } from '../engine.js'
import { Aborts } from './aborts.js'
import { Line, type Room } from './line.js'
import { Place, type Waiter } from './queue.js'

/** However many lines there are, together they recheck at most this often. */
const RECHECKS_PER_MS = 2

/** The callers of `acquire`, in a line for each set of counters, keys and limits. */
export class WaitingRoom implements Room {
  /** By their counters and keys, and then by their limits. */
  readonly #lines = new Map<string, Map<string, Line>>()
  readonly #aborts = new Aborts()
  #serial = 0

  constructor(private readonly engine: Engine) {
    engine.policy.onChange(() => this.#refresh())
    engine.onClose(() => {
      const closed = new DOMException('headgate: the limiter was closed', 'AbortError')
      for (const waiter of this.#clear()) waiter.reject(closed)
    })
  }

  wait(ask: () => Question, maxWaitMs: number, signal: AbortSignal | undefined): Promise<Decision> {
    if (signal && typeof signal.throwIfAborted !== 'function') {
      throw invalid('signal', signal, 'pass an AbortSignal, such as `controller.signal`')
    }
    signal?.throwIfAborted()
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
      this.#enqueue(waiter)
    })
  }

  /** Lets the lines that wait for the counts behind `outcomes` ask again at once. */
  retry(outcomes: readonly Outcome[]): void {
    if (this.#lines.size === 0) return
    for (const line of this.#lines.get(countsOf(outcomes.map(({ check }) => check)))?.values() ?? [])
      line.retry()
  }

  /** Tells the lines of a block or reset that this process has just sent. */
  invalidate(checks: readonly Check[]): void {
    for (const line of this.#allLines()) line.invalidate(checks)
  }

  slackMs(): number {
    return Math.floor(this.#lines.size / RECHECKS_PER_MS)
  }

  /** Forms every line anew. */
  #refresh(): void {
    for (const waiter of this.#clear()) this.#enqueue(waiter)
  }

  #enqueue(waiter: Waiter): void {
    try {
      const question = waiter.ask()
      const checks = this.engine.checksFor(question)
      // What is not counted, or can never fit, has no turn to wait for.
      if (!Array.isArray(checks) || checks.length === 0 || checks.some(isHopeless)) {
        waiter.resolve(this.engine.decide(question))
      } else {
        this.#join(new Place(waiter, question, checks))
      }
    } catch (error) {
      waiter.reject(error)
    }
  }

  #join(place: Place): void {
    const counts = countsOf(place.checks)
    const limits = place.checks.map(({ limit, burst }) => `${limit} ${burst}`).join()
    const lines = this.#lines.get(counts) ?? new Map<string, Line>()
    const existing = lines.get(limits)
    const line = existing ?? new Line(this.engine, this)
    line.join(place)
    if (existing) return
    this.#lines.set(counts, lines.set(limits, line))
    void line.serve(() => {
      lines.delete(limits)
      if (lines.size === 0 && this.#lines.get(counts) === lines) this.#lines.delete(counts)
    })
  }

  #allLines(): Line[] {
    return [...this.#lines.values()].flatMap((lines) => [...lines.values()])
  }

  /** Ends every line, and returns the waiters in order of arrival. */
  #clear(): Waiter[] {
    const waiters = this.#allLines().flatMap((line) => line.clear())
    this.#lines.clear()
    return waiters.sort((one, other) => one.serial - other.serial)
  }
}

function isHopeless(check: Check): boolean {
  return neverFits(check) && !check.counter.dryRun
}

/** The same whatever share of their limits the checks were decided with. */
function countsOf(checks: readonly Check[]): string {
  return checks.map(({ counter, key }) => counter.identity + key).join('\n')
}
