import type { Log } from '../../base/log.js'
import { explain, isDrop, lastingFix } from './causes.js'

const REPEAT_MS = 60_000

export interface OutageEvents {
  emit(event: 'degraded', cause: Error): void
  emit(event: 'recovered', nothing: undefined): void
}

/**
 * Tells the log and the events of an outage, which lasts while any part of Redis is down. It takes one line,
 * unless waiting will not end it: then the cause is logged every minute.
 */
export class Outage {
  readonly #down = new Set<object>()
  /** When each fix was last logged in this outage. */
  readonly #loggedAt = new Map<string | undefined, number>()

  constructor(
    private readonly log: Log,
    private readonly events: OutageEvents,
  ) {}

  /** Call when a part fails, and again for as long as it does. */
  down(part: object, cause: Error): void {
    const starts = this.#down.size === 0
    this.#down.add(part)
    const fix = lastingFix(cause)
    // Connections break in any outage. That is a cause of its own only if it goes on.
    if (isDrop(cause) && !this.#loggedAt.has(fix)) this.#loggedAt.set(fix, Date.now())
    const isDue = fix && Math.abs(Date.now() - (this.#loggedAt.get(fix) ?? 0)) >= REPEAT_MS
    if (!starts && !isDue) return
    this.#loggedAt.set(fix, Date.now())
    this.log.warn(
      `${starts ? '' : 'still '}deciding without Redis, as onStoreError says, until it is back: ${explain(cause)}`,
    )
    if (starts) this.events.emit('degraded', cause)
  }

  up(part: object): void {
    if (!this.#down.delete(part) || this.#down.size > 0) return
    this.#loggedAt.clear()
    this.log.info('Redis is back, and limits are shared again')
    this.events.emit('recovered', undefined)
  }
}
