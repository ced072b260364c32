import type { Outcome } from '../../core/outcome.js'
import type { Place, Queue } from './queue.js'
import type { WaitEstimate } from './wait-estimate.js'

/** A review walks the queue, so a queue of this many more waiters is reviewed a millisecond less often. */
const WAITERS_PER_MS = 1000

/** Keeps the `maxWait` of a queue's waiters without timers: nobody is served before the front's wait ends. */
export class Deadlines {
  /** No waiter's deadline is sooner. */
  soonest = Number.POSITIVE_INFINITY
  #nextReviewAt = 0

  constructor(
    private readonly queue: Queue,
    private readonly deny: (place: Place, outcomes: readonly Outcome[]) => void,
  ) {}

  /** For a place that has just joined the queue. */
  add(place: Place, estimate: WaitEstimate | undefined): void {
    const ahead = estimate ? this.queue.totals[estimate.index]! - estimate.costOf(place) : 0
    if (estimate && this.#denyIfHopeless(place, ahead, estimate)) return
    this.soonest = Math.min(this.soonest, place.waiter.deadline)
  }

  /** Denies every waiter whose turn cannot come in time. */
  review(estimate: WaitEstimate): void {
    const { queue } = this
    const now = performance.now()
    if (estimate.soonestTurn(now, queue.totals[estimate.index]!, 0) <= this.soonest) return
    if (estimate.soonestTurn(now, 0, 0) < this.#nextReviewAt) return

    let ahead = 0
    const nextReviewAt = now + queue.size / WAITERS_PER_MS
    const soonest = this.soonest
    this.soonest = Number.POSITIVE_INFINITY
    // A copy, since a listener to a denial may do anything to the queue.
    for (const place of [...queue]) {
      if (place === queue.first && estimate.asksLess(place)) {
        // A costlier request's wait says nothing of this one, nor of those behind it.
        this.soonest = Math.min(this.soonest, soonest)
        return
      }
      if (!place.queued || this.#denyIfHopeless(place, ahead, estimate)) continue
      ahead += estimate.costOf(place)
      this.soonest = Math.min(this.soonest, place.waiter.deadline)
    }
    this.#nextReviewAt = nextReviewAt
  }

  #denyIfHopeless(place: Place, ahead: number, estimate: WaitEstimate): boolean {
    const { deadline } = place.waiter
    if (deadline === Number.POSITIVE_INFINITY) return false
    const now = performance.now()
    const turnAt = estimate.soonestTurn(now, ahead, estimate.costOf(place))
    if (turnAt > deadline) this.deny(place, estimate.denial(place, turnAt - now))
    return turnAt > deadline
  }
}
