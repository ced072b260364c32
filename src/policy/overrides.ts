import { parseDuration } from '../base/duration.js'
import { MONTH } from '../core/algorithms/algorithm.js'
import type { Subject } from '../core/subject.js'
import { Conditions } from './conditions.js'
import type { Override } from './policy.js'

/** An override's numbers. What it leaves out is the rule's. */
export interface Quota {
  readonly limit: Override['limit']
  readonly windowMs: number | undefined
  readonly burst: number | undefined
}

export const windowMsOf = (window: string) => (window === 'month' ? MONTH : parseDuration(window)!)

/** A list of overrides, indexed once for a rule and all the routes that inherit from it. */
export class Overrides {
  readonly quotas: readonly Quota[]
  readonly windowsMs: ReadonlySet<number | undefined>
  readonly hasBursts: boolean
  readonly #conditions: Conditions

  constructor(written: readonly Override[]) {
    this.#conditions = new Conditions(written.map(({ when }) => when))
    this.quotas = written.map(({ limit, window, burst }) => ({
      limit,
      windowMs: window === undefined ? undefined : windowMsOf(window),
      burst,
    }))
    this.windowsMs = new Set(this.quotas.map(({ windowMs }) => windowMs))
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
