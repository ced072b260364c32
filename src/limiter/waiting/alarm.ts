/** A sleep that can be cut short. Its timer keeps the process alive. */
export class Alarm {
  #ring: (() => void) | undefined

  /** `wakeAt` is on `performance.now()`. */
  sleepUntil(wakeAt: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.max(1, Math.ceil(wakeAt - performance.now())))
      this.#ring = () => {
        clearTimeout(timer)
        resolve()
      }
    })
  }

  ring(): void {
    this.#ring?.()
    this.#ring = undefined
  }
}
