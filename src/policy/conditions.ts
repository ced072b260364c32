import { bitsIn, carriedBitsIn, parseRange } from '../base/address.js'
import { type Subject, textOf } from '../core/subject.js'
import { EndpointIndex } from './endpoint-index.js'
import type { Condition } from './policy.js'
import { Ranges } from './ranges.js'

type Test = (subject: Subject) => boolean
type Clause = readonly [attribute: string, values: readonly string[]]

/**
 * A list of conditions. Each is filed under its most telling attribute, so the time to find the first that
 * matches does not grow with the list.
 */
export class Conditions {
  /** Every attribute that the conditions read. */
  readonly attributes: readonly string[]
  readonly #byValue: [attribute: string, ids: Map<string, number | number[]>][] = []
  readonly #byRange: Ranges | undefined
  readonly #byEndpoint: EndpointIndex | undefined
  /** For each condition, the tests of the attributes that it is not filed under. */
  readonly #others: (Test[] | undefined)[] = []

  constructor(conditions: readonly Condition[]) {
    const clauses = conditions.map((condition) =>
      Object.entries(condition).map(
        ([attribute, values]): Clause => [attribute, [values].flat().map(String)],
      ),
    )
    const distinct = new Map<string, Set<string>>()
    for (const [attribute, values] of clauses.flat()) {
      const seen = distinct.get(attribute) ?? new Set()
      for (const value of values) seen.add(value)
      distinct.set(attribute, seen)
    }
    this.attributes = [...distinct.keys()]

    const filed = new Map<string, [value: string, id: number][]>()
    for (const [id, all] of clauses.entries()) {
      const [chosen, ...others] = all.sort(([a], [b]) => distinct.get(b)!.size - distinct.get(a)!.size)
      const [attribute, values] = chosen!
      const entries = filed.get(attribute) ?? []
      for (const value of values) entries.push([value, id])
      filed.set(attribute, entries)
      this.#others.push(others.length > 0 ? others.map(testOf) : undefined)
    }
    for (const [attribute, entries] of filed) {
      if (attribute === 'ip') this.#byRange = rangesOf(entries)
      else if (attribute === 'endpoint') this.#byEndpoint = new EndpointIndex(entries)
      else this.#byValue.push([attribute, this.#idsByValue(entries)])
    }
  }

  /** The index of the first condition that the subject matches, or -1. */
  firstMatch(subject: Subject): number {
    let best = Number.POSITIVE_INFINITY
    for (const [attribute, index] of this.#byValue) {
      const value = textOf(subject[attribute], attribute)
      const ids = value === undefined ? undefined : index.get(value)
      if (typeof ids === 'number') best = Math.min(best, ids)
      else if (ids) best = this.#firstOf(ids, subject, best)
    }
    if (this.#byRange && typeof subject.ip === 'string') {
      best = this.#firstAround(bitsIn(subject.ip), subject, best)
      best = this.#firstAround(carriedBitsIn(subject.ip), subject, best)
    }
    if (this.#byEndpoint) best = this.#firstOf(this.#byEndpoint.idsFor(subject), subject, best)
    return best === Number.POSITIVE_INFINITY ? -1 : best
  }

  matches(subject: Subject): boolean {
    return this.firstMatch(subject) >= 0
  }

  /** A bare id is a condition that the value alone settles, as nearly all exceptions for one customer are. */
  #idsByValue(entries: readonly [string, number][]): Map<string, number | number[]> {
    const index = new Map<string, number | number[]>()
    for (const [value, id] of entries) {
      const ids = index.get(value)
      if (ids === undefined) index.set(value, this.#others[id] ? [id] : id)
      else if (typeof ids !== 'number') ids.push(id)
    }
    return index
  }

  #firstAround(bits: number | bigint | undefined, subject: Subject, best: number): number {
    if (bits === undefined) return best
    for (let node = this.#byRange!.find(bits); node; node = node.parent) {
      best = this.#firstOf(node.ids, subject, best)
    }
    return best
  }

  #firstOf(ids: readonly number[], subject: Subject, best: number): number {
    for (const id of ids) {
      if (id >= best) break
      if (this.#others[id]?.every((test) => test(subject)) ?? true) return id
    }
    return best
  }
}

/** Undefined for no conditions, so that a policy without any pays nothing. */
export function conditionsOf(conditions: readonly Condition[] = []): Conditions | undefined {
  return conditions.length > 0 ? new Conditions(conditions) : undefined
}

function testOf([attribute, values]: Clause): Test {
  if (attribute === 'ip') {
    const ranges = rangesOf(values.map((value) => [value, 0]))
    const holds = (bits: number | bigint | undefined) => bits !== undefined && ranges.find(bits) !== undefined
    return ({ ip }) => typeof ip === 'string' && (holds(bitsIn(ip)) || holds(carriedBitsIn(ip)))
  }
  if (attribute === 'endpoint') {
    const index = new EndpointIndex(values.map((value) => [value, 0]))
    return (subject) => index.idsFor(subject).length > 0
  }
  const accepted = new Set<string | undefined>(values)
  return (subject) => accepted.has(textOf(subject[attribute], attribute))
}

function rangesOf(entries: readonly [string, number][]): Ranges {
  return new Ranges(entries.map(([range, id]) => [parseRange(range)!, id]))
}
