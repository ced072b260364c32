import { clientOf } from '../base/address.js'
import { invalid } from '../base/errors.js'
import { isWholeNumber } from '../base/validation.js'
import { Check, type Counter, type Operation } from '../core/store.js'
import { joinParts, keyPart, type Subject, shorten, standIn, textOf } from '../core/subject.js'
import { type Conditions, conditionsOf } from './conditions.js'
import { refuseConflicts } from './conflicts.js'
import { type Context, counterOf, type Origin } from './counter.js'
import { Overrides, type Quota, windowMsOf } from './overrides.js'
import type { RuleOptions } from './policy.js'

/** A user's function, whose result goes into the subject. */
type Reader = readonly [attribute: string, read: (req: never) => unknown]

/** A rule, compiled: it turns a subject into a check. */
export class CompiledRule {
  readonly name: string
  /** The attributes that make up the client key; none for `'global'`. */
  readonly by: readonly string[]
  /** Every attribute that it reads, those of `readers` included. */
  readonly attributes: readonly string[]
  readonly readers: readonly Reader[]
  /** Undefined when it charges what the request costs. */
  readonly fixedCost: number | undefined
  /** The counter of callers whose override, if they have one, keeps the rule's window. */
  readonly counter: Counter
  /** Undefined when a function gives it. */
  readonly #limit: number | undefined
  readonly #burst: number | undefined
  readonly #limitAttribute: string
  readonly #when: Conditions | undefined
  readonly #overrides: Overrides | undefined
  /** By window. */
  readonly #counters = new Map<number, Counter>()

  /** `place` is where the user wrote it, for errors. `parent` is the rule that a route's rule inherits from. */
  constructor(
    readonly options: RuleOptions,
    readonly origin: Origin,
    readonly context: Context,
    place: string,
    parent?: CompiledRule,
  ) {
    const { by = 'ip', limit, when, overrides = [] } = options
    this.name = origin.name
    this.#limit = typeof limit === 'number' ? limit : undefined
    this.#burst = options.burst
    this.#limitAttribute = `${this.name}:limit`
    this.by = typeof by === 'function' ? [`${this.name}:by`] : [by].flat().filter((name) => name !== 'global')
    this.readers = [
      ...(typeof by === 'function' ? [[this.by[0]!, by] as const] : []),
      ...(typeof limit === 'function' ? [[this.#limitAttribute, limit] as const] : []),
    ]
    this.fixedCost = options.algorithm === 'concurrency' ? 1 : options.fixedCost
    this.#when = conditionsOf(when && [when])
    if (parent?.options.overrides === overrides) this.#overrides = parent.#overrides
    else if (overrides.length > 0) this.#overrides = new Overrides(overrides)
    refuseConflicts(options, this.#overrides, place)

    const matched = [this.#when, this.#overrides].flatMap((conditions) => conditions?.attributes ?? [])
    const named = typeof by === 'function' ? matched : [...this.by, ...matched]
    requireSupplied(named, context, place || 'the rule')
    this.attributes = [...new Set([...named, ...this.readers.map(([attribute]) => attribute)])]

    const ownMs = windowMsOf(options.window!)
    for (const windowMs of [ownMs, ...(this.#overrides?.windowsMs ?? [])]) {
      if (windowMs !== undefined && !this.#counters.has(windowMs))
        this.#counters.set(windowMs, counterOf(this, windowMs))
    }
    this.counter = this.#counters.get(ownMs)!
  }

  /** Undefined when the rule does not apply. `attributes` is the subject, or what a string subject stands for. */
  check(subject: Subject | string, attributes: Subject, op: Operation, cost: number): Check | undefined {
    if (this.#when && !this.#when.matches(attributes)) return
    const quota = this.#overrides?.firstMatch(attributes)
    const key = quota?.limit === 'unlimited' ? undefined : this.keyOf(subject)
    return key === undefined ? undefined : this.#checkOf(quota, key, attributes, op, cost)
  }

  /** For a known client key, whatever `when` says. Undefined if the caller is unlimited. */
  checkKey(key: string, attributes: Subject, op: Operation): Check | undefined {
    return this.#checkOf(this.#overrides?.firstMatch(attributes), key, attributes, op, 1)
  }

  /** One check for each of the rule's counters, since overrides may have windows of their own. */
  checkAll(key: string, op: Operation, cost: number): Check[] {
    return [...this.#counters.values()].map((counter) => new Check(counter, key, 1, 1, op, cost))
  }

  /** Undefined for a caller whom an optional rule skips. */
  keyOf(subject: Subject | string): string | undefined {
    let key: string | undefined
    for (let i = 0; i < this.by.length; i++) {
      const part = this.#partOf(subject, this.by[i]!)
      if (part === undefined) return
      key = joinParts(key, part)
    }
    return key === undefined ? 'global' : shorten(key)
  }

  #checkOf(
    quota: Quota | undefined,
    key: string,
    attributes: Subject,
    op: Operation,
    cost: number,
  ): Check | undefined {
    const limit = quota?.limit ?? this.#limit ?? this.#limitFrom(attributes)
    if (limit === 'unlimited') return
    const counter = quota?.windowMs === undefined ? this.counter : this.#counters.get(quota.windowMs)!
    return new Check(
      counter,
      key,
      limit,
      limit && (quota?.burst ?? this.#burst ?? limit),
      op,
      this.fixedCost ?? cost,
    )
  }

  #partOf(subject: Subject | string, attribute: string): string | undefined {
    const { ipv6Prefix, supplied } = this.context
    if (typeof subject === 'string') {
      // Outside HTTP, a string is only an address if the rule says so.
      const isAddress = attribute === 'ip' && (supplied !== undefined || this.options.by !== undefined)
      return keyPart(isAddress ? clientOf(subject, ipv6Prefix) : subject)
    }
    const text = textOf(subject[attribute], attribute)
    if (text !== undefined) return keyPart(attribute === 'ip' ? clientOf(text, ipv6Prefix) : text)
    if (this.options.optional) return
    const ip = textOf(subject.ip, 'ip')
    if (ip !== undefined) return standIn(clientOf(ip, ipv6Prefix))
    throw invalid(
      `the attribute '${attribute}'`,
      subject[attribute],
      `rule '${this.name}' counts by it; pass it, or set \`by\` or \`optional\` on the rule`,
    )
  }

  #limitFrom(attributes: Subject): number {
    const limit = attributes[this.#limitAttribute]
    if (isWholeNumber(limit)) return limit
    throw invalid(
      `the limit of rule '${this.name}'`,
      limit,
      'its function must return a whole number from 0 to 10^12',
    )
  }
}

export function requireSupplied(attributes: readonly string[], { supplied }: Context, place: string): void {
  const missing = supplied && attributes.find((attribute) => !supplied.has(attribute))
  if (!missing) return
  throw invalid(
    `an attribute of ${place}`,
    missing,
    `nothing supplies it; add it to \`identify\`, or use one of ${[...supplied].join(', ')}`,
  )
}
