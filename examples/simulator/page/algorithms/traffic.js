import { GAP_MS, SIDE_MS } from './edge-burst.js'

/** `count` times, spaced evenly over the tenth of a second from `startMs`. */
const tenthOfASecond = (count, startMs) =>
  Array.from({ length: count }, (_, index) => startMs + Math.floor((index * 100) / count))

/** The requests still to come: those asked for, and random ones. All times are whole milliseconds. */
export class Traffic {
  plannedMs = []
  #lastPlannedMs = Number.NEGATIVE_INFINITY
  #randomPerSecond = 0
  #nextRandomMs = Number.POSITIVE_INFINITY

  send(count, nowMs) {
    this.#plan(tenthOfASecond(count, nowMs))
  }

  /** Plans a full limit on each side of the end of the next unused window. Returns the time of that edge. */
  sendAcrossEdge(limit, nowMs) {
    const edgeMs = Math.ceil(Math.max(nowMs + SIDE_MS, this.#lastPlannedMs + 1001) / 1000) * 1000
    this.#plan([...tenthOfASecond(limit, edgeMs - SIDE_MS), ...tenthOfASecond(limit, edgeMs + GAP_MS)])
    return edgeMs
  }

  /** Poisson arrivals: the gaps are exponential. */
  setRandom(perSecond, nowMs) {
    this.#randomPerSecond = perSecond
    this.#nextRandomMs = perSecond
      ? nowMs + Math.round((-Math.log(1 - Math.random()) * 1000) / perSecond)
      : Number.POSITIVE_INFINITY
  }

  /** Removes and returns, in order, the times that have come. */
  takeDue(nowMs) {
    const dueMs = []
    while (this.plannedMs[0] <= nowMs) dueMs.push(this.plannedMs.shift())
    while (this.#nextRandomMs <= nowMs) {
      dueMs.push(this.#nextRandomMs)
      this.setRandom(this.#randomPerSecond, this.#nextRandomMs)
    }
    return dueMs.sort((a, b) => a - b)
  }

  #plan(timesMs) {
    this.plannedMs = [...this.plannedMs, ...timesMs].sort((a, b) => a - b)
    this.#lastPlannedMs = this.plannedMs.at(-1)
  }
}
