import { shortLived } from '../../base/short-lived.js'

/** A timer for longer than this fires at once. */
const MAX_SLEEP_MS = 2 ** 31 - 1

/** A sleep that can be cut short. Its timer keeps the process alive. */
export class Alarm {
  #ring: (() => void) | undefined

  /** `wakeAt` is on `performance.now()`. If it is over 24 days off, the sleep ends before it. */
  sleepUntil(wakeAt: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(
        resolve,
        Math.min(MAX_SLEEP_MS, Math.max(1, Math.ceil(wakeAt - performance.now()))),
      )
      this.#ring = shortLived(() => {
        clearTimeout(timer)
        resolve()
      })
    })
  }

  ring(): void {
    this.#ring?.()
    this.#ring = undefined
  }
}
