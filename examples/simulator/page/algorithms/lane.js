import { createLimiter } from 'headgate'
import { BusiestSpan } from '../busiest.js'
import { describeDecision } from './catalog.js'

/** One algorithm's limiter, and the record of what it did. */
export class Lane {
  allowed = 0
  rejected = 0
  /** Measured when requests are let through, which for a queue is when they leave it. */
  busiest = new BusiestSpan(1000)
  /** `{ atMs, leavesMs }` for each recent request. A rejected one has no `leavesMs`. */
  marks = []
  /** The latest decision, in words. */
  verdict
  #algorithm
  #departuresMs = []
  #limiter

  constructor(algorithm, { limit, burst }, clock) {
    const rule = { algorithm: algorithm.name, limit, window: '1s', ...(algorithm.bucket && { burst }) }
    this.#algorithm = algorithm
    this.verdict = { outcome: '', reason: algorithm.about }
    this.#limiter = createLimiter({ ...rule, clock })
  }

  async request(atMs) {
    const decision = await this.#limiter.consume('client')
    if (decision.allowed) {
      const leavesMs = atMs + decision.delayMs
      this.allowed++
      this.#departuresMs.push(leavesMs)
      this.marks.push({ atMs, leavesMs })
    } else {
      this.rejected++
      this.marks.push({ atMs })
    }
    this.verdict = describeDecision(this.#algorithm, decision, atMs, this.marks)
  }

  countDepartures(nowMs) {
    while (this.#departuresMs[0] <= nowMs) this.busiest.add(this.#departuresMs.shift())
  }

  forgetBefore(oldestMs) {
    this.marks = this.marks.filter(({ atMs, leavesMs = atMs }) => leavesMs >= oldestMs)
  }

  close() {
    return this.#limiter.close()
  }
}
