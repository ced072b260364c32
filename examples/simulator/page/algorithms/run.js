import { algorithms } from './catalog.js'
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

  constructor({ limit, burst }) {
    this.limit = limit
    this.burst = burst
    this.lanes = algorithms.map((algorithm) => new Lane(algorithm, { limit, burst }, () => this.nowMs))
  }

  /** The clock stops at each request on the way, so that decisions do not depend on the frame rate. */
  async advance(elapsedMs) {
    const untilMs = this.nowMs + elapsedMs
    for (const atMs of this.traffic.takeDue(untilMs)) {
      this.nowMs = atMs
      this.latestMs = atMs
      this.sent++
      this.arrivalsMs.push(atMs)
      await Promise.all(this.lanes.map((lane) => lane.request(atMs)))
    }
    this.nowMs = untilMs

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
