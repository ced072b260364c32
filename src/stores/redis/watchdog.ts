/**
 * Calls back when Redis has said nothing for `limitMs`. Time in which this process was too busy to listen
 * does not count. While it runs, somebody is waiting, so it keeps the process alive.
 */
export class Watchdog {
  readonly #tickMs: number
  #timer: NodeJS.Timeout | undefined
  #tickedAt = 0
  #heardAt = 0
  #endsAt = Number.POSITIVE_INFINITY

  constructor(
    private readonly limitMs: number,
    private readonly onTooLong: () => void,
    /** Asked before giving up: the time of a sign of life that did not call `restart`, or 0. */
    private readonly overheardAt = () => 0,
  ) {
    this.#tickMs = Math.min(20, Math.ceil(limitMs / 4))
  }

  /** The earliest moment, on `performance.now()`, at which it can call back. */
  get endsAt(): number {
    return this.#endsAt
  }

  /** Starts counting, or starts again from nothing. */
  restart(now: number): void {
    this.#endsAt = now + this.limitMs
    this.#heardAt = this.#tickedAt = now
    this.#timer ??= setInterval(() => this.#tick(), this.#tickMs)
  }

  /** The timer runs on to its next tick, so that one request after another does not make a timer each. */
  stop(): void {
    this.#endsAt = Number.POSITIVE_INFINITY
  }

  #tick(): void {
    if (this.#endsAt === Number.POSITIVE_INFINITY) {
      clearInterval(this.#timer)
      this.#timer = undefined
      return
    }
    const now = performance.now()
    this.#endsAt += Math.max(0, now - this.#tickedAt - 2 * this.#tickMs)
    this.#tickedAt = now
    if (now < this.#endsAt) return
    // Timers run before sockets are read, and the reply may be there.
    setImmediate(() => {
      if (now < this.#endsAt) return
      const laterByMs = Math.max(0, this.overheardAt() - this.#heardAt)
      this.#heardAt += laterByMs
      this.#endsAt += laterByMs
      if (now < this.#endsAt) return
      this.stop()
      this.onTooLong()
    })
  }
}
