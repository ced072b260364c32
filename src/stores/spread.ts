import { after, all, type Eventually } from '../base/eventually.js'
import { shortLived } from '../base/short-lived.js'
import { refundOf } from '../core/adjustment.js'
import { CHARGES, type Check, LOCKS_OUT, type Mode } from '../core/check.js'
import { CHARGED, denies, FITS, type Outcome, outcomeOf } from '../core/outcome.js'
import type { Store } from '../core/store.js'

/** The checks of a request that one store decides in one step. */
export interface Part {
  readonly store: Store
  readonly checks: Check[]
  /** Where each check stands in the request. */
  readonly indexes: number[]
}

/** Checks with the same store and the same `group` are decided together. */
export function partsOf<Group>(
  checks: readonly Check[],
  groupOf: (check: Check, index: number) => Group,
  storeOf: (group: Group) => Store,
): Part[] {
  const groups: Group[] = []
  const parts: Part[] = []
  for (let i = 0; i < checks.length; i++) {
    const group = groupOf(checks[i]!, i)
    const known = groups.indexOf(group)
    if (known < 0) {
      groups.push(group)
      parts.push({ store: storeOf(group), checks: [checks[i]!], indexes: [i] })
    } else {
      parts[known]!.checks.push(checks[i]!)
      parts[known]!.indexes.push(i)
    }
  }
  return parts
}

/** Gives back a charge of a request that another rule denied, and returns the outcome as if it had only looked. */
export function undone(store: Store, outcome: Outcome): Outcome {
  if (outcome.verdict !== CHARGED) return outcome
  const { check, used, remaining, resetMs, waitMs, degraded } = outcome
  if (check.cost > 0) void store.adjust(refundOf(outcome, check.cost))
  const left = Math.min(check.burst, remaining + check.cost)
  return { ...outcomeOf(check, FITS, used - check.cost, left, resetMs, waitMs), degraded }
}

const chargesLast = ({ checks }: Part) => checks.some(({ counter }) => counter.chargesLast)
const hasQueue = ({ checks }: Part) => checks.some(({ counter }) => counter.traits.queues)

/** After this many rounds, a request that keeps losing races to other processes is denied. */
const MAX_ROUNDS = 4

/**
 * Decides requests whose checks are spread over several stores, so that a denied one leaves no trace.
 *
 * Most parts are charged side by side, and given back if one denies. A part whose charge has further effects
 * (`chargesLast`) only looks at first, and is charged once all the others have passed. With two such parts, the
 * first is charged before the second has answered, and another request could be locked out for a charge that is
 * about to be given back. So those requests go in rounds, and start lockouts only while no such charge is out.
 */
export class Spread {
  /** Ends when the last round that was started has. */
  #rounds: Promise<unknown> | undefined
  /** The requests that wait for the next round. */
  #waiting: Attempt[] = []
  /** How many requests have steps still to take. */
  #underWay = 0
  #onIdle: (() => void) | undefined

  decide(parts: readonly Part[], mode: Mode): Eventually<readonly Outcome[]> {
    if (parts.length === 1) return parts[0]!.store.decide(parts[0]!.checks, mode)
    const attempt = new Attempt(parts, mode)
    this.#underWay++
    if (attempt.last.length < 2) return after(attempt.begin(), () => after(attempt.finish(mode), this.#end))
    return new Promise((resolve) => {
      attempt.resolve = shortLived((outcomes: readonly Outcome[]) => resolve(this.#end(outcomes)))
      this.#join(attempt)
    })
  }

  /** Wait for this before closing the stores: a request may have yet to charge a part, or to give one back. */
  async idle(): Promise<void> {
    if (this.#underWay === 0) return
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve
    })
  }

  readonly #end = (outcomes: readonly Outcome[]) => {
    if (--this.#underWay === 0) this.#onIdle?.()
    return outcomes
  }

  #join(attempt: Attempt): void {
    if (this.#waiting.push(attempt) > 1) return
    this.#rounds = Promise.resolve(this.#rounds).then(() => this.#round())
  }

  async #round(): Promise<void> {
    const attempts = this.#waiting.splice(0)
    await all(attempts.map((attempt) => attempt.begin()))
    const finishing: Eventually<void>[] = []
    for (const attempt of attempts) {
      finishing.push(
        after(attempt.finish(attempt.mode & CHARGES), (outcomes) => this.#conclude(attempt, outcomes)),
      )
      // A place in a queue can be given back only while nobody stands behind it.
      if (attempt.last.filter(hasQueue).length > 1) await finishing.at(-1)
    }
    await all(finishing)
  }

  #conclude(attempt: Attempt, outcomes: readonly Outcome[]): void {
    if (attempt.lostRace && attempt.rounds < MAX_ROUNDS) this.#join(attempt)
    else attempt.resolve!(outcomes)
  }
}

/** One request's way through its parts. */
class Attempt {
  /** The parts that are charged last, with queues at the very end. */
  readonly last: readonly Part[]
  rounds = 0
  /** Every part had room at first, and then one had none. */
  lostRace = false
  resolve: ((outcomes: readonly Outcome[]) => void) | undefined
  readonly #outcomes: Outcome[] = []

  constructor(
    private readonly parts: readonly Part[],
    readonly mode: Mode,
  ) {
    const last = mode & CHARGES ? parts.filter(chargesLast) : []
    this.last = last.length > 1 ? last.sort((a, b) => Number(hasQueue(a)) - Number(hasQueue(b))) : last
  }

  /** Charges the ordinary parts, and looks at the others. */
  begin(): Eventually<unknown> {
    this.rounds++
    this.lostRace = false
    return all(
      this.parts.map((part) => this.#ask(part, this.last.includes(part) ? this.mode & LOCKS_OUT : this.mode)),
    )
  }

  /** Charges the other parts in turn, from the one at `next` on; or gives everything back. */
  finish(mode: Mode, next = 0): Eventually<readonly Outcome[]> {
    if (this.#outcomes.some(denies)) {
      this.lostRace = next > 0
      for (const { store, indexes } of this.parts) {
        for (const i of indexes) this.#outcomes[i] = undone(store, this.#outcomes[i]!)
      }
      return this.#outcomes
    }
    const part = this.last[next]
    return part ? after(this.#ask(part, mode), () => this.finish(mode, next + 1)) : this.#outcomes
  }

  #ask({ store, checks, indexes }: Part, mode: Mode): Eventually<void> {
    return after(store.decide(checks, mode), (outcomes) => {
      for (let i = 0; i < outcomes.length; i++) this.#outcomes[indexes[i]!] = outcomes[i]!
    })
  }
}
