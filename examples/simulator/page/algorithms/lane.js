import { createLimiter } from 'headgate'
import { BusiestSpan } from '../busiest.js'
import { describeDecision, ruleOf } from './catalog.js'

/** One algorithm's limiter, and the record of what it did. */
export class Lane {
  allowed = 0
  rejected = 0
  /** Measured when requests are let through, which for a queue is when they leave it. */
  busiest = new BusiestSpan(1000)
  /** `{ atMs, leavesMs }` for each recent request. A rejected one has no `leavesMs`. */
  marks = []
  /** The latest decision, in words. */
  verdict = { outcome: '', reason: '' }
  #departuresMs = []
  #limiter

  constructor(algorithm, settings, clock) {
    this.algorithm = algorithm
    this.#limiter = createLimiter({ ...ruleOf(algorithm, settings), clock })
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
    this.verdict = describeDecision(this.algorithm, decision, atMs, this.marks)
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
