import type { Subject } from '../core/subject.js'
import { Conditions } from './conditions.js'
import type { Condition } from './policy.js'

/** Matches conditions against a subject that is known only in part. An unknown attribute could have any value. */
export class LooseConditions {
  /** By the unknown attributes: the conditions without them, up to the first that has nothing else. */
  readonly #indexes = new Map<string, { conditions: Conditions; end: number }>()

  constructor(private readonly written: readonly Condition[]) {}

  /** The first condition that the subject could match. */
  firstPossible(subject: Subject, unknown: readonly string[]): Condition | undefined {
    const key = JSON.stringify(unknown)
    if (!this.#indexes.has(key)) {
      const known = this.written.map((condition) =>
        Object.entries(condition).filter(([name]) => !unknown.includes(name)),
      )
      const end = known.findIndex((clauses) => clauses.length === 0)
      const conditions = new Conditions(known.slice(0, end < 0 ? undefined : end).map(Object.fromEntries))
      this.#indexes.set(key, { conditions, end })
    }
    const { conditions, end } = this.#indexes.get(key)!
    const index = conditions.firstMatch(subject)
    return this.written[index < 0 ? end : index]
  }
}
