/** Long enough for a few round trips, and short enough that a frozen Redis does not hold up a shutdown. */
const MAX_WAIT_MS = 500

/** Writes that nobody waits for, and that do not keep the process alive. */
export class Background {
  readonly #pending = new Set<Promise<unknown>>()

  /** `work` must not reject. */
  track(work: Promise<unknown>): void {
    this.#pending.add(work)
    void work.then(() => this.#pending.delete(work))
  }

  /** Waits for them, and keeps the process alive meanwhile. */
  async finish(): Promise<void> {
    if (this.#pending.size === 0) return
    let timer: ReturnType<typeof setTimeout> | undefined
    const late = new Promise((resolve) => {
      timer = setTimeout(resolve, MAX_WAIT_MS)
    })
    await Promise.race([Promise.all(this.#pending), late])
    clearTimeout(timer)
  }
}
