import type { Decision } from '../decision.js'
import type { Engine, Question } from '../engine.js'
import type { Check } from '../store/store.js'
import { Line, type Waiter } from './line.js'

/** The callers of `acquire`, in a line for each set of keys. */
export class WaitingRoom {
  readonly #lines = new Map<string, Line>()
  /** One listener per signal: adding each waiter's own takes time in proportion to those already there. */
  readonly #signals = new WeakMap<AbortSignal, { waiters: Set<Waiter>; onAbort(): void }>()

  constructor(private readonly engine: Engine) {
    engine.onClose(() => {
      const closed = new DOMException('headgate: the limiter was closed', 'AbortError')
      for (const line of this.#lines.values()) line.rejectAll(closed)
    })
  }

  wait(
    question: () => Question,
    maxWaitMs: number,
    signal: AbortSignal | undefined,
  ): Decision | Promise<Decision> {
    signal?.throwIfAborted()
    const asked = question()
    const checks = this.engine.checksFor(asked)
    // What can never fit, or is not counted, has no turn to wait for.
    if (!Array.isArray(checks) || checks.length === 0 || checks.some(neverFits))
      return this.engine.decide(asked)

    const key = lineKey(checks)
    const existing = this.#lines.get(key)
    const line = existing ?? new Line(this.engine, () => this.#lines.size)
    return new Promise((resolve, reject) => {
      const finish = (served: boolean) => {
        if (waiter.done) return false
        waiter.done = true
        if (signal) this.#unlisten(signal, waiter)
        line.left(waiter, served)
        return true
      }
      const waiter = {
        question,
        cost: asked.cost,
        deadline: performance.now() + maxWaitMs,
        done: false,
        resolve: (decision: Decision) => finish(decision.allowed) && resolve(decision),
        reject: (error: unknown) => finish(false) && reject(error),
      }
      if (signal) this.#listen(signal, waiter)
      line.join(waiter)
      if (existing) return
      this.#lines.set(key, line)
      void line.serve(() => this.#lines.delete(key))
    })
  }

  /** Lets the line that `checks` came from ask again at once; or every line. */
  refresh(checks?: readonly Check[]): void {
    if (this.#lines.size === 0) return
    for (const line of checks ? [this.#lines.get(lineKey(checks))] : this.#lines.values()) line?.refresh()
  }

  #listen(signal: AbortSignal, waiter: Waiter): void {
    let listening = this.#signals.get(signal)
    if (!listening) {
      const waiters = new Set<Waiter>()
      const onAbort = () => {
        for (const each of waiters) each.reject(signal.reason)
      }
      listening = { waiters, onAbort }
      this.#signals.set(signal, listening)
      signal.addEventListener('abort', onAbort)
    }
    listening.waiters.add(waiter)
  }

  #unlisten(signal: AbortSignal, waiter: Waiter): void {
    const { waiters, onAbort } = this.#signals.get(signal)!
    waiters.delete(waiter)
    if (waiters.size > 0) return
    signal.removeEventListener('abort', onAbort)
    this.#signals.delete(signal)
  }
}

function neverFits(check: Check): boolean {
  return check.cost > check.maxCost && !check.counter.dryRun
}

function lineKey(checks: readonly Check[]): string {
  return checks.map(({ counter, key, limit }) => `${counter.identity}${limit} ${key}`).join('\n')
}
