import { setImmediate } from '../../base/timers.js'

/** As many as leave early in a batch, so that Redis can decide them while Node reads the rest. */
const GROUP_SIZE = 32

/**
 * Holds the requests that arrive in one turn of the event loop, so that the limiter starts them one after another.
 * Between two reads from sockets, its code and data drop out of the processor's caches, which costs a busy server
 * about 3% of its requests. They would have waited for their batch in any case, which leaves at most a turn later.
 */
export class Arrivals {
  #hasBegun = false
  #group: PromiseWithResolvers<void> | undefined
  #size = 0

  /** What a request must wait for. The first of a turn need not wait, and so neither does any under light load. */
  wait(): Promise<void> | undefined {
    if (!this.#hasBegun) {
      this.#hasBegun = true
      setImmediate(this.#endTurn)
      return undefined
    }
    this.#group ??= Promise.withResolvers()
    const { promise } = this.#group
    if (++this.#size === GROUP_SIZE) this.#release()
    return promise
  }

  readonly #endTurn = () => {
    this.#hasBegun = false
    this.#release()
  }

  #release(): void {
    this.#group?.resolve()
    this.#group = undefined
    this.#size = 0
  }
}
