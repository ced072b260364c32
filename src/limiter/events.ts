import { invalid, messageOf } from '../base/errors.js'
import type { Log } from '../base/log.js'
import { isThenable } from '../base/synchronous.js'
import type { Subject } from '../core/subject.js'
import type { Decision } from './decision.js'

/** A count has reached a fraction of its limit that the rule lists in `notifyAt`. */
export interface Threshold {
  rule: string
  threshold: number
  used: number
  limit: number
  subject: Subject | string
  /** Only for a rule in a dry run, whose limit holds nobody back. */
  dryRun?: true
}

/** What each event passes to its listeners. */
export interface LimiterEvents {
  /** A request was decided. Peeks are not reported. */
  decision: Decision
  /** A charge or settlement made by this process crossed a mark of `notifyAt`. */
  threshold: Threshold
  /** An outage of Redis has begun, with this cause. A listener that is added during one is told at once. */
  degraded: Error
  /** The outage is over. */
  recovered: undefined
  /** Redis answered a batch of checks, after this many milliseconds. */
  roundtrip: number
}

type Listener<E extends keyof LimiterEvents> = (value: LimiterEvents[E]) => unknown

/** Listeners, kept apart from requests: one that throws or rejects is logged, and nothing else follows. */
export class Events {
  readonly #listeners: { [E in keyof LimiterEvents]: readonly Listener<E>[] } = {
    decision: [],
    threshold: [],
    degraded: [],
    recovered: [],
    roundtrip: [],
  }

  /** The cause of the outage, while there is one. */
  #outage: Error | undefined

  /** Saves each request a lookup. */
  hearsDecisions = false

  constructor(private readonly log: Log) {}

  on<E extends keyof LimiterEvents>(event: E, listener: Listener<E>): void {
    if (typeof listener !== 'function') throw invalid('listener', listener, 'pass a function')
    this.#update(event, (listeners) => [...listeners, listener])
    if (event === 'degraded' && this.#outage) this.#call(event, [listener], this.#outage as LimiterEvents[E])
  }

  off<E extends keyof LimiterEvents>(event: E, listener: Listener<E>): void {
    this.#update(event, (listeners) => listeners.filter((other) => other !== listener))
  }

  emit<E extends keyof LimiterEvents>(event: E, value: LimiterEvents[E]): void {
    if (event === 'degraded' || event === 'recovered') this.#outage = value as Error | undefined
    const listeners = this.#listeners[event]
    if (listeners.length > 0) this.#call(event, listeners, value)
  }

  #call<E extends keyof LimiterEvents>(
    event: E,
    listeners: readonly Listener<E>[],
    value: LimiterEvents[E],
  ): void {
    for (const listener of listeners) {
      try {
        const result = listener(value)
        if (isThenable(result)) result.then(undefined, (error: unknown) => this.#report(event, error))
      } catch (error) {
        this.#report(event, error)
      }
    }
  }

  #update<E extends keyof LimiterEvents>(
    event: E,
    change: (listeners: readonly Listener<E>[]) => Listener<E>[],
  ): void {
    if (!Object.hasOwn(this.#listeners, event)) {
      throw invalid('event', event, `use one of ${Object.keys(this.#listeners).join(', ')}`)
    }
    Object.assign(this.#listeners, { [event]: change(this.#listeners[event]) })
    this.hearsDecisions = this.#listeners.decision.length > 0
  }

  #report(event: string, error: unknown): void {
    this.log.warnOnce(`listener ${event}`, `a '${event}' listener failed: ${messageOf(error)}`)
  }
}
