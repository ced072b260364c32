import { clearInterval, elapsedMs, setImmediate, setInterval } from '../../base/timers.js'

export interface WatchdogListener {
  /** Asked at each tick: has there been a sign of life, since it was last asked, that did not call `restart`? */
  overheard?(): boolean
  /** A third of the time has passed. */
  onSlow?(): void
  onTooLong(): void
}

/**
 * Calls back when Redis has said nothing for `limitMs`. Time in which this process was too busy to listen
 * does not count. While it runs, somebody is waiting, so it keeps the process alive.
 */
export class Watchdog {
  readonly #tickMs: number
  #timer: NodeJS.Timeout | undefined
  #tickedAt = 0
  #isSlow = false
  #endsAt = Number.POSITIVE_INFINITY

  constructor(
    private readonly limitMs: number,
    private readonly listener: WatchdogListener,
  ) {
    this.#tickMs = Math.min(20, Math.ceil(limitMs / 4))
  }

  /** The earliest moment, on `elapsedMs()`, at which it can call back. */
  get endsAt(): number {
    return this.#endsAt
  }

  get isRunning(): boolean {
    return this.#endsAt !== Number.POSITIVE_INFINITY
  }

  get isHalfOver(): boolean {
    return this.#endsAt - elapsedMs() <= this.limitMs / 2
  }

  /** Starts counting, or starts again from nothing. */
  restart(now: number): void {
    this.#endsAt = now + this.limitMs
    this.#tickedAt = now
    this.#isSlow = false
    this.#timer ??= setInterval(() => this.#tick(), this.#tickMs)
  }

  /** The timer runs on to its next tick, so that one request after another does not make a timer each. */
  stop(): void {
    this.#endsAt = Number.POSITIVE_INFINITY
  }

  #tick(): void {
    if (!this.isRunning) {
      clearInterval(this.#timer)
      this.#timer = undefined
      return
    }
    const now = elapsedMs()
    this.#endsAt += Math.max(0, now - this.#tickedAt - 2 * this.#tickMs)
    this.#tickedAt = now
    if (this.listener.overheard?.()) this.restart(now)
    if (!this.#isSlow && this.#endsAt - now <= (2 * this.limitMs) / 3) {
      this.#isSlow = true
      this.listener.onSlow?.()
    }
    if (now < this.#endsAt) return
    // Timers run before sockets are read, and the reply may be there.
    setImmediate(() => {
      if (now < this.#endsAt) return
      if (this.listener.overheard?.()) return this.restart(elapsedMs())
      this.stop()
      this.listener.onTooLong()
    })
  }
}
