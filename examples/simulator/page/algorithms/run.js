import { algorithms } from './catalog.js'
import { EdgeBurst } from './edge-burst.js'
import { Lane } from './lane.js'
import { Traffic } from './traffic.js'

/** Longer than any timeline shows. */
const HISTORY_MS = 10_000

/** Every algorithm, fed the same requests on one simulated clock. */
export class Run {
  nowMs = 0
  sent = 0
  latestMs
  arrivalsMs = []
  traffic = new Traffic()
  paused = false
  /** The latest burst across a window edge. */
  edgeBurst
  #pauseMs = Number.POSITIVE_INFINITY

  constructor({ limit, burst }) {
    this.limit = limit
    this.burst = burst
    this.lanes = algorithms.map((algorithm) => new Lane(algorithm, { limit, burst }, () => this.nowMs))
  }

  /** Sending starts the clock, since a burst takes time. */
  send(count) {
    this.traffic.send(count, this.nowMs)
    this.paused = false
    // A pause that is about to come would cut these requests short.
    if (this.edgeBurst?.lesson) this.#pauseMs = Number.POSITIVE_INFINITY
  }

  sendAcrossEdge() {
    this.paused = false
    if (this.edgeBurst && !this.edgeBurst.lesson) return
    this.edgeBurst = new EdgeBurst(this.traffic.sendAcrossEdge(this.limit, this.nowMs))
    this.#pauseMs = this.edgeBurst.pauseMs
  }

  /** The clock stops at each request on the way, so that decisions do not depend on the frame rate. */
  async advance(elapsedMs) {
    const untilMs = this.paused ? this.nowMs : Math.min(this.nowMs + elapsedMs, this.#pauseMs)
    for (const atMs of this.traffic.takeDue(untilMs)) {
      this.nowMs = atMs
      this.latestMs = atMs
      this.sent++
      this.arrivalsMs.push(atMs)
      await Promise.all(this.lanes.map((lane) => lane.request(atMs)))
    }
    this.nowMs = untilMs
    if (untilMs >= this.edgeBurst?.endMs && !this.edgeBurst.lesson) this.edgeBurst.conclude(this)
    if (untilMs === this.#pauseMs) {
      this.paused = true
      this.#pauseMs = Number.POSITIVE_INFINITY
    }

    const oldestMs = untilMs - HISTORY_MS
    this.arrivalsMs = this.arrivalsMs.filter((atMs) => atMs >= oldestMs)
    for (const lane of this.lanes) {
      lane.countDepartures(untilMs)
      lane.forgetBefore(oldestMs)
    }
  }

  close() {
    for (const lane of this.lanes) lane.close()
  }
}
