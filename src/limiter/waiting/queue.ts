import type { Check } from '../../core/check.js'
import type { Decision } from '../decision.js'
import type { Question } from '../engine.js'

/** One caller of `acquire`. */
export interface Waiter {
  /** Gives its question under the policy in force. */
  readonly ask: () => Question
  /** Lower for those who came earlier. */
  readonly serial: number
  /** On `performance.now()`. */
  readonly deadline: number
  /** Takes it out of the line that it is in. */
  leave: (() => void) | undefined
  resolve(decision: Decision | Promise<Decision>): void
  reject(error: unknown): void
}

/** A waiter in a queue, with what it asks for there. */
export class Place {
  previous: Place | undefined
  next: Place | undefined
  queued = true
  /** Equal for the places of a line that ask each rule for the same. */
  readonly costs: string

  constructor(
    readonly waiter: Waiter,
    readonly question: Question,
    readonly checks: readonly Check[],
  ) {
    this.costs = checks.map(({ cost, needsRoom }) => (needsRoom ? 'room' : cost)).join()
  }
}

/** Places in order of arrival, linked so that any of them can leave at once. */
export class Queue {
  first: Place | undefined
  size = 0
  /** For each check, the cost of all its places together. */
  readonly totals: number[] = []
  #last: Place | undefined

  push(place: Place): void {
    place.previous = this.#last
    if (this.#last) this.#last.next = place
    else this.first = place
    this.#last = place
    this.size++
    for (const [i, { cost }] of place.checks.entries()) this.totals[i] = (this.totals[i] ?? 0) + cost
  }

  remove(place: Place): void {
    const { previous, next } = place
    if (previous) previous.next = next
    else this.first = next
    if (next) next.previous = previous
    else this.#last = previous
    place.previous = place.next = undefined
    place.queued = false
    this.size--
    for (const [i, { cost }] of place.checks.entries()) this.totals[i]! -= cost
  }

  *[Symbol.iterator](): Iterator<Place> {
    for (let place = this.first; place; place = place.next) yield place
  }
}
