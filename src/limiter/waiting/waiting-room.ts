import { invalid } from '../../base/errors.js'
import { type Check, neverFits } from '../../core/check.js'
import type { Outcome } from '../../core/outcome.js'
import type { Decision } from '../decision.js'
import type { Engine, Question } from '../engine.js'
import { Aborts } from './aborts.js'
import { Groups } from './groups.js'
import { Line, type Room } from './line.js'
import { Place, type Waiter } from './queue.js'

/** However many lines there are, together they recheck at most this often. */
const RECHECKS_PER_MS = 2

/** The callers of `acquire`, in a line for each set of counters, keys and limits. */
export class WaitingRoom implements Room {
  /** By their counters and keys, and then by their limits. */
  readonly #lines = new Groups<string, Line>()
  /** By each of their client keys. */
  readonly #byClient = new Groups<Line, Line>()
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
    for (const line of this.#lines.valuesOf(countsOf(outcomes.map(({ check }) => check)))) line.retry()
  }

  /** Tells the lines of a block or reset that this process has just sent. */
  invalidate(checks: readonly Check[]): void {
    if (this.#lines.size === 0) return
    const lines = new Set(checks.flatMap(({ key }) => [...this.#byClient.valuesOf(key)]))
    for (const line of lines) line.invalidate(checks)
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
    const { checks } = place
    const counts = countsOf(checks)
    const limits = checks.map(({ limit, burst }) => `${limit} ${burst}`).join()
    const existing = this.#lines.get(counts, limits)
    const line = existing ?? new Line(this.engine, this)
    line.join(place)
    if (existing) return
    this.#lines.set(counts, limits, line)
    for (const { key } of checks) this.#byClient.set(key, line, line)
    void line.serve(() => {
      // After a new policy, another line may have taken its place.
      if (this.#lines.get(counts, limits) === line) this.#lines.delete(counts, limits)
      for (const { key } of checks) this.#byClient.delete(key, line)
    })
  }

  /** Ends every line, and returns the waiters in order of arrival. */
  #clear(): Waiter[] {
    const waiters = this.#lines.clear().flatMap((line) => line.clear())
    this.#byClient.clear()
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
