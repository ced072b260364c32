import { clearInterval, clearTimeout, setInterval, setTimeout } from '../../base/timers.js'

const PROBE_MS = 100
/** After this many probes' time, the connection may be dead or lead to a master that is one no longer. */
const RECONNECT_PROBES = 30
/** Redis may accept probes and refuse requests. Such an outage ends when one succeeds, or none comes for this long. */
const PROOF_MS = 2000

/** What a breaker guards. */
export interface Circuit {
  isConnected(): boolean
  reconnect(): void
  /** Tells whether Redis would decide requests again. It may never settle, but never rejects. */
  probe(): Promise<boolean>
  onUp(): void
}

/** Keeps requests away from a Redis that has failed, and probes it in the background until it is back. */
export class Breaker {
  /** Runs while it is open. */
  #prober: NodeJS.Timeout | undefined
  /** Runs while requests go through again, and it has yet to say that Redis is up. */
  #proof: NodeJS.Timeout | undefined
  #stopped = false

  constructor(private readonly circuit: Circuit) {}

  get isOpen(): boolean {
    return this.#prober !== undefined || this.#stopped
  }

  /** `refused` means that Redis answered, with an error. */
  trip(refused: boolean): void {
    if (this.isOpen) return
    clearTimeout(this.#proof)
    this.#proof = undefined
    this.#prober = this.#startProbing(refused)
  }

  /** Call when Redis has decided a request. */
  succeeded(): void {
    if (!this.#proof) return
    clearTimeout(this.#proof)
    this.#proof = undefined
    this.circuit.onUp()
  }

  /** Opens it for good. */
  stop(): void {
    this.#stopped = true
    clearInterval(this.#prober)
    clearTimeout(this.#proof)
  }

  #startProbing(refused: boolean): NodeJS.Timeout {
    const { circuit } = this
    let unanswered = false
    let ticks = 0
    const prober = setInterval(async () => {
      if (++ticks % RECONNECT_PROBES === 0) {
        circuit.reconnect()
        unanswered = false
      } else if (!circuit.isConnected()) {
        unanswered = false
      } else if (!unanswered) {
        unanswered = true
        const works = await circuit.probe()
        unanswered = false
        if (!works || this.#prober !== prober || this.#stopped) return
        clearInterval(prober)
        this.#prober = undefined
        if (refused) this.#proof = setTimeout(() => this.succeeded(), PROOF_MS).unref()
        else circuit.onUp()
      }
    }, PROBE_MS).unref()
    return prober
  }
}
