import type { Subject } from '../core/subject.js'
import { isPeriod } from './calendar.js'
import { Conditions } from './conditions.js'
import { type Window, windowOf } from './counter.js'
import { LooseConditions } from './loose-conditions.js'
import type { Override } from './policy.js'

/** An override's numbers. What it leaves out is the rule's. */
export interface Quota {
  readonly limit: Override['limit']
  readonly window: Window | undefined
  readonly burst: number | undefined
}

/** A list of overrides, indexed once for a rule and all the routes that inherit from it. */
export class Overrides {
  readonly quotas: readonly Quota[]
  readonly windows: ReadonlySet<Window | undefined>
  readonly hasBursts: boolean
  readonly hasPeriods: boolean
  readonly conditions: Conditions
  readonly #loose: LooseConditions

  constructor(written: readonly Override[]) {
    const conditions = written.map(({ when }) => when)
    this.conditions = new Conditions(conditions)
    this.#loose = new LooseConditions(conditions)
    this.quotas = written.map(({ limit, window, burst }) => ({
      limit,
      window: window === undefined ? undefined : windowOf(window),
      burst,
    }))
    this.windows = new Set(this.quotas.map(({ window }) => window))
    this.hasBursts = this.quotas.some(({ burst }) => burst !== undefined)
    this.hasPeriods = [...this.windows].some(isPeriod)
  }

  firstMatch(subject: Subject): Quota | undefined {
    const index = this.conditions.firstMatch(subject)
    return index < 0 ? undefined : this.quotas[index]
  }

  /** The attribute that the subject leaves out and that could change which override it gets, if there is one. */
  undecidedBy(subject: Subject): string | undefined {
    const unknown = this.conditions.attributes.filter((attribute) => !(attribute in subject))
    const possible = unknown.length > 0 ? this.#loose.firstPossible(subject, unknown) : undefined
    return possible && unknown.find((attribute) => attribute in possible)
  }
}
