import type { Subject } from '../core/subject.js'
import { Conditions } from './conditions.js'
import { type Window, windowOf } from './counter.js'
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
  readonly #conditions: Conditions

  constructor(written: readonly Override[]) {
    this.#conditions = new Conditions(written.map(({ when }) => when))
    this.quotas = written.map(({ limit, window, burst }) => ({
      limit,
      window: window === undefined ? undefined : windowOf(window),
      burst,
    }))
    this.windows = new Set(this.quotas.map(({ window }) => window))
    this.hasBursts = this.quotas.some(({ burst }) => burst !== undefined)
  }

  get attributes(): readonly string[] {
    return this.#conditions.attributes
  }

  firstMatch(subject: Subject): Quota | undefined {
    const index = this.#conditions.firstMatch(subject)
    return index < 0 ? undefined : this.quotas[index]
  }
}
