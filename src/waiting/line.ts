import { algorithms } from '../algorithms/index.js'
import { type Decision, decisionOf, tightestOf } from '../decision.js'
import type { Engine, Question } from '../engine.js'
import { BLOCKED, type Check, CONSUME, LIMITED, NEVER, PEEK } from '../store/store.js'

export interface Waiter {
  /** Asked anew for each attempt, since the policy may change meanwhile. */
  question(): Question
  readonly cost: number
  /** On `performance.now()`. */
  readonly deadline: number
  readonly done: boolean
  resolve(decision: Decision): void
  reject(error: unknown): void
}

/** What the line is waiting for, and until when. */
interface Holdup {
  readonly check: Check
  readonly endsAt: number
}

const MAX_ROUND = 256
/** Turns in a queue are reserved this far ahead: enough to hide a round trip, and little for a `block` to miss. */
const RESERVE_AHEAD_MS = 50
/** How often a line looks for a slot that another process has freed. */
const SLOT_POLL_MS = 25
/** A reset, block or new policy on another server is seen within about this long. */
const RECHECK_MS = 1000

/** The callers of `acquire` for one key, in order. Only its front asks the store, and it has one timer. */
export class Line {
  #waiters: Waiter[] = []
  #front = 0
  #open = 0
  #openCost = 0
  #soonestDeadline = Number.POSITIVE_INFINITY
  #holdup: Holdup | undefined
  #wake: (() => void) | undefined
  /** Something changed since the store was last asked. */
  #stale = false

  /** `slackMs` stretches the rechecks, so that many lines together still ask little. */
  constructor(
    private readonly engine: Engine,
    private readonly slackMs: () => number,
  ) {}

  join(waiter: Waiter): void {
    const ahead = this.#openCost
    this.#waiters.push(waiter)
    this.#open++
    this.#openCost += waiter.cost
    this.#soonestDeadline = Math.min(this.#soonestDeadline, waiter.deadline)
    if (this.#holdup) this.#denyIfHopeless(waiter, ahead, this.#holdup)
  }

  /** Call when a waiter is done, however that came about. */
  left(waiter: Waiter, wasServed: boolean): void {
    this.#open--
    this.#openCost -= waiter.cost
    if (this.#open === 0 || (!wasServed && waiter === this.#waiters[this.#front])) this.#wake?.()
    if (this.#waiters.length > 2 * this.#open + MAX_ROUND) {
      this.#waiters = this.#waiters.filter((other) => !other.done)
      this.#front = 0
    }
  }

  /** Asks again now, and does not trust the turns that are reserved. */
  refresh(): void {
    this.#stale = true
    this.#wake?.()
  }

  rejectAll(error: unknown): void {
    for (const waiter of this.#waiters) waiter.reject(error)
  }

  /** Serves waiters until there are none, then calls `onEmpty` in the same tick. */
  async serve(onEmpty: () => void): Promise<void> {
    for (let width = 1; this.#first(); ) {
      try {
        width = await this.#round(width)
      } catch (error) {
        this.#first()?.reject(error)
      }
    }
    onEmpty()
  }

  #first(): Waiter | undefined {
    while (this.#waiters[this.#front]?.done) this.#front++
    return this.#waiters[this.#front]
  }

  /** Asks for up to `width` turns of the same cost at once. Returns how many the next round may ask for. */
  async #round(width: number): Promise<number> {
    const first = this.#first()!
    const question = first.question()
    const checks = this.engine.checksFor(question)
    if (!Array.isArray(checks)) {
      first.resolve(checks)
      return 1
    }
    const turns = [checks]
    for (let i = this.#front + 1; turns.length < width && this.#waiters[i]?.cost === first.cost; i++) {
      if (!this.#waiters[i]!.done) turns.push(checks.map((check) => check.followUp(CONSUME, check.cost)))
    }
    this.#stale = false
    await Promise.all(turns.map((turn) => this.engine.store.decide(turn, question.onStoreError)))

    const answeredAt = performance.now()
    const granted = turns.filter((turn) => !turn.some((check) => check.denies))
    let used = 0
    while (used < granted.length && (await this.#hand(granted[used]!, first.cost, answeredAt))) used++
    // Latest first: a queue only takes back its last place.
    for (const check of granted.slice(used).flat().reverse()) this.engine.charges.giveBack(check)

    const last = turns.at(-1)!
    const tightest = tightestOf(last)
    if (!tightest?.denies) return widthAfter(last)
    const next = this.#first()
    if (tightest.verdict === NEVER) {
      if (next?.cost === first.cost) next.resolve(this.engine.conclude(last, next.question()))
    } else if (next?.cost === first.cost) {
      const waitMs = tightest.counter.algorithm === 'concurrency' ? SLOT_POLL_MS : tightest.waitMs
      await this.#sleep({ check: tightest, endsAt: answeredAt + waitMs }, RECHECK_MS + this.slackMs())
    }
    return tightest.verdict === BLOCKED ? 1 : Math.max(1, granted.length)
  }

  /** Gives a granted turn to the front of the line when it is due. False if it cannot be used. */
  async #hand(turn: readonly Check[], cost: number, answeredAt: number): Promise<boolean> {
    const { delayMs } = decisionOf('', turn)
    const endsAt = answeredAt + delayMs
    while (delayMs > 0 && performance.now() < endsAt) {
      await this.#sleep({ check: turn.find((check) => check.waitMs === delayMs)!, endsAt })
      if (this.#stale || this.#first()?.cost !== cost) return false
    }
    if (delayMs > RECHECK_MS) {
      const peeks = turn.map((check) => check.followUp(PEEK, 0))
      await this.engine.store.decide(peeks)
      if (peeks.some((check) => check.verdict === BLOCKED && check.denies)) return false
    }

    const waiter = this.#first()
    if (waiter?.cost !== cost) return false
    for (const check of turn) if (check.verdict < LIMITED) check.waitMs = 0
    waiter.resolve(this.engine.conclude(turn, waiter.question()))
    return true
  }

  /** Nobody is served before a holdup ends, so this is where deadlines are kept: they need no timers. */
  async #sleep(holdup: Holdup, atMostMs = Number.POSITIVE_INFINITY): Promise<void> {
    if (this.#stale) return
    const first = this.#first()
    if (this.#soonestDeadline < holdup.endsAt + behindMs(holdup.check, this.#openCost))
      this.#denyHopeless(holdup)
    if (!first || first.done) return

    this.#holdup = holdup
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, Math.ceil(Math.min(holdup.endsAt - performance.now(), atMostMs)))
      this.#wake = () => {
        clearTimeout(timer)
        resolve()
      }
    })
    this.#holdup = this.#wake = undefined
  }

  #denyHopeless(holdup: Holdup): void {
    let ahead = 0
    this.#soonestDeadline = Number.POSITIVE_INFINITY
    for (const waiter of this.#waiters.slice(this.#front)) {
      if (waiter.done || this.#denyIfHopeless(waiter, ahead, holdup)) continue
      ahead += waiter.cost
      this.#soonestDeadline = Math.min(this.#soonestDeadline, waiter.deadline)
    }
  }

  #denyIfHopeless(waiter: Waiter, ahead: number, { check, endsAt }: Holdup): boolean {
    // A costlier request's wait says nothing of a cheaper one that comes to the front.
    if (ahead === 0 && waiter.cost < check.cost && check.verdict === LIMITED && !hasFixedCost(check))
      return false
    const turnAt = endsAt + behindMs(check, ahead)
    if (turnAt <= waiter.deadline) return false
    const denial = check.followUp(CONSUME, waiter.cost)
    const waitMs = Math.max(1, Math.ceil(turnAt - performance.now()))
    denial.answer(Math.max(LIMITED, check.verdict), 0, Math.max(check.resetMs, waitMs), waitMs)
    waiter.resolve(this.engine.conclude([denial], waiter.question()))
    return true
  }
}

function hasFixedCost({ counter }: Check): boolean {
  return counter.options.fixedCost !== undefined || counter.algorithm === 'concurrency'
}

/** The least time that the rule of `check` takes to let `ahead` units through, once it stops holding the line up. */
function behindMs(check: Check, ahead: number): number {
  const { counter, limit, burst, cost, verdict } = check
  if (hasFixedCost(check) || verdict > BLOCKED) return 0
  const { family } = algorithms[counter.algorithm]
  if (family === 'bucket')
    return (Math.max(0, ahead - (verdict === BLOCKED ? burst : cost)) * counter.windowMs) / limit
  return Math.max(0, Math.floor(ahead / limit) - (family === 'aligned' ? 1 : 0)) * counter.windowMs
}

function widthAfter(turn: readonly Check[]): number {
  let width = MAX_ROUND
  for (const { counter, remaining, limit, cost } of turn) {
    if (counter.dryRun || cost === 0) continue
    const soon =
      counter.algorithm === 'leaky-bucket' ? (RESERVE_AHEAD_MS * limit) / counter.windowMs : remaining
    width = Math.min(width, Math.floor(Math.min(remaining, soon) / cost))
  }
  return Math.max(1, width)
}
