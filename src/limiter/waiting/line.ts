import { all } from '../../base/eventually.js'
import { shortLived } from '../../base/short-lived.js'
import { CHARGES, type Check, PEEK } from '../../core/check.js'
import { BLOCKED, denies, NEVER, type Outcome } from '../../core/outcome.js'
import { tightestOf } from '../decision.js'
import type { Engine } from '../engine.js'
import { Alarm } from './alarm.js'
import { Deadlines } from './deadlines.js'
import { type Place, Queue, type Waiter } from './queue.js'
import { afterWait, isDenied, longestDelay, nextRound, type Turn } from './round.js'
import { WaitEstimate } from './wait-estimate.js'

/** What a line needs of the room that it is in. */
export interface Room {
  /** Added to the time between rechecks, so that many lines together still ask little. */
  slackMs(): number
}

/** How often a line looks for a slot that another process has freed. */
const SLOT_POLL_MS = 25
/** How long an answer is trusted: another server may have reset, blocked or refunded since. */
const RECHECK_MS = 1000

/** The callers of `acquire` who have the same checks but for their cost. It serves them in order, on one timer. */
export class Line {
  readonly #queue = new Queue()
  readonly #deadlines = new Deadlines(this.#queue, (place, outcomes) => this.#resolve(place, outcomes))
  readonly #alarm = new Alarm()
  /** Turns that are charged and not yet handed out, latest first. */
  #granted: Turn[] = []
  /** What the line is sleeping on. */
  #estimate: WaitEstimate | undefined
  /** When it was last known that the key is not blocked. */
  #unblockedAt = 0
  /** Something was given back, blocked or reset since the store was asked. */
  #stale = false

  constructor(
    private readonly engine: Engine,
    private readonly room: Room,
  ) {}

  join(place: Place): void {
    place.waiter.leave = shortLived(() => this.#remove(place))
    this.#queue.push(place)
    this.#deadlines.add(place, this.#estimate)
  }

  /** Serves waiters until there are none, then calls `onEmpty` in the same tick. */
  async serve(onEmpty: () => void): Promise<void> {
    let previous: Turn[] = []
    while (this.#queue.first) {
      try {
        previous = await this.#round(previous)
      } catch (error) {
        this.#queue.first?.waiter.reject(error)
      }
    }
    onEmpty()
  }

  /** Something was given back: if the line was denied, it asks again now. */
  retry(): void {
    this.#stale = true
    if (this.#estimate && denies(this.#estimate.cause)) this.#interrupt()
  }

  /** If a block or reset of `checks` concerns this line, nothing that it was told before stands. */
  invalidate(checks: readonly Check[]): void {
    const concerns = (own: Check) =>
      checks.some(({ counter, key }) => key === own.key && counter.identity === own.counter.identity)
    if (!this.#queue.first?.checks.some(concerns)) return
    this.#stale = true
    this.#unblockedAt = Number.NEGATIVE_INFINITY
    this.#giveBack()
    this.#interrupt()
  }

  /** Empties the line, and returns its waiters unanswered. */
  clear(): Waiter[] {
    const places = [...this.#queue]
    for (const place of places) this.#remove(place)
    this.#giveBack()
    return places.map((place) => place.waiter)
  }

  /** Asks the store once, and acts on its answers. Returns the turns if all of them were used. */
  async #round(previous: readonly Turn[]): Promise<Turn[]> {
    const places = nextRound(this.#queue, previous, this.#deadlines.soonest < performance.now())
    this.#stale = false
    this.#unblockedAt = performance.now()
    // A caller who waits is not over the limit, so its ask starts no lockout.
    const answers = await all(
      places.map(({ checks }) => this.engine.stores.anyOrLocal.decide(checks, CHARGES)),
    )
    const turns = places.map(({ costs }, i) => ({ costs, outcomes: answers[i]! }))

    const answeredAt = performance.now()
    this.#granted = turns.filter((turn) => !isDenied(turn)).reverse()
    // A slot must not lapse while its turn is not yet due.
    for (const { outcomes } of this.#granted)
      for (const outcome of outcomes) this.engine.charges.hold(outcome)
    await this.#handOut(answeredAt)
    const unused = this.#granted.length > 0
    this.#giveBack()

    const denied = turns.find(isDenied)
    if (denied && this.#fitsFirst(denied)) await this.#waitAfterDenial(denied, answeredAt)
    return denied || unused ? [] : turns
  }

  /** Gives each granted turn to the front when it is due, for as long as they can be used. */
  async #handOut(answeredAt: number): Promise<void> {
    for (let turn = this.#granted.at(-1); turn && this.#fitsFirst(turn); turn = this.#granted.at(-1)) {
      const now = performance.now()
      const delay = longestDelay(turn)
      if (delay && now < answeredAt + delay.waitMs) {
        const estimate = new WaitEstimate(turn, delay, answeredAt)
        await this.#sleep(estimate, estimate.endsAt)
      } else if (now - this.#unblockedAt > RECHECK_MS) {
        if (await this.#isBlocked()) return
        this.#unblockedAt = performance.now()
      } else {
        this.#granted.pop()
        this.#resolve(this.#queue.first!, afterWait(turn, delay?.waitMs ?? 0))
      }
    }
  }

  async #waitAfterDenial(denied: Turn, answeredAt: number): Promise<void> {
    const cause = tightestOf(denied.outcomes)!
    if (cause.verdict === NEVER) return this.#resolve(this.#queue.first!, denied.outcomes)
    const estimate = new WaitEstimate(denied, cause, answeredAt, this.#stale)
    if (this.#stale) return this.#deadlines.review(estimate)
    const recheckAt = answeredAt + (estimate.unpredictable ? SLOT_POLL_MS : RECHECK_MS) + this.room.slackMs()
    await this.#sleep(estimate, estimate.unpredictable ? recheckAt : Math.min(recheckAt, estimate.endsAt))
  }

  async #sleep(estimate: WaitEstimate, until: number): Promise<void> {
    this.#estimate = estimate
    do {
      this.#deadlines.review(estimate)
      if (!this.#estimate) return
      await this.#alarm.sleepUntil(Math.min(until, this.#deadlines.soonest))
    } while (this.#estimate && performance.now() < until)
    this.#estimate = undefined
  }

  #interrupt(): void {
    this.#estimate = undefined
    this.#alarm.ring()
  }

  async #isBlocked(): Promise<boolean> {
    const free = this.#queue.first!.checks.map((check) => ({ ...check, cost: 0 }))
    const outcomes = await this.engine.stores.anyOrLocal.decide(free, PEEK)
    return outcomes.some((outcome) => denies(outcome) && outcome.verdict === BLOCKED)
  }

  #fitsFirst({ costs }: Turn): boolean {
    return costs === this.#queue.first?.costs
  }

  #resolve(place: Place, outcomes: readonly Outcome[]): void {
    this.#remove(place)
    place.waiter.resolve(this.engine.conclude(outcomes, place.question))
  }

  #remove(place: Place): void {
    place.waiter.leave = undefined
    this.#queue.remove(place)
    if (this.#estimate && !this.#fitsFirst(this.#estimate.turn)) this.#interrupt()
  }

  /** Latest first: a leaky bucket only takes back its last place. */
  #giveBack(): void {
    for (const { outcomes } of this.#granted.splice(0)) {
      for (const outcome of outcomes) this.engine.charges.giveBack(outcome)
      this.#stale = true
    }
  }
}
