import { clientOf } from '../base/address.js'
import { invalid } from '../base/errors.js'
import { isWholeNumber } from '../base/validation.js'
import { traitsOf } from '../core/algorithms/index.js'
import type { Check, Counter } from '../core/check.js'
import { joinParts, keyPart, standIn } from '../core/client-key.js'
import type { Outcome } from '../core/outcome.js'
import { BUILT_IN, type Subject, textOf } from '../core/subject.js'
import { type Conditions, conditionsOf } from './conditions.js'
import { refuseConflicts } from './conflicts.js'
import { type Context, counterOf, type Origin, UTC_MONTHS, type Window, windowOf } from './counter.js'
import { Overrides, type Quota } from './overrides.js'
import type { RuleOptions } from './policy.js'

/** A user's function, whose result goes into the subject. */
type Reader = readonly [attribute: string, read: (req: never) => unknown]

/** A check that knows its rule. Stores pass the extra field along, and never read it. */
interface RuleCheck extends Check {
  readonly rule: CompiledRule
}

/** The rule that made an outcome's check. */
export const ruleOf = ({ check }: Outcome): CompiledRule => (check as RuleCheck).rule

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
  readonly #counters = new Map<Window, Counter>()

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
    this.fixedCost = traitsOf(options.algorithm).family === 'slots' ? 1 : options.fixedCost
    this.#when = conditionsOf(when && [when])
    if (parent?.options.overrides === overrides) this.#overrides = parent.#overrides
    else if (overrides.length > 0) this.#overrides = new Overrides(overrides)
    refuseConflicts(options, this.#overrides, place)

    const matched = [this.#when, this.#overrides].flatMap((conditions) => conditions?.attributes ?? [])
    const named = typeof by === 'function' ? matched : [...this.by, ...matched]
    requireSupplied(named, context, place || 'the rule')
    if (
      context.supplied?.has('ip') === false &&
      !options.optional &&
      this.by.some((name) => !BUILT_IN.includes(name))
    ) {
      const fix = `${place || 'the rule'} counts a caller without its attributes by address; add it, or make the rule \`optional\``
      throw invalid('identify.ip', undefined, fix)
    }
    this.attributes = [...new Set([...named, ...this.readers.map(([attribute]) => attribute)])]

    const own = windowOf(options.window!)
    for (const window of [own, ...(this.#overrides?.windows ?? [])]) {
      if (window !== undefined && !this.#counters.has(window))
        this.#counters.set(window, counterOf(this, window))
    }
    this.counter = this.#counters.get(own)!
  }

  /** Its own, and then those of overrides with other windows. */
  get counters(): Counter[] {
    return [...this.#counters.values()]
  }

  /** Undefined when the rule does not apply. `attributes` is the subject, or what a string subject stands for. */
  check(subject: Subject | string, attributes: Subject, cost: number): Check | undefined {
    if (!this.isFor(attributes)) return
    const quota = this.#overrides?.firstMatch(attributes)
    const key = quota?.limit === 'unlimited' ? undefined : this.keyOf(subject)
    return key === undefined ? undefined : this.#checkUnder(quota, key, attributes, cost)
  }

  /** Whether the caller matches `when`. */
  isFor(attributes: Subject): boolean {
    return this.#when?.matches(attributes) ?? true
  }

  /** Whether an override lifts the limit for the caller. */
  isUnlimited(attributes: Subject): boolean {
    return this.#overrides?.firstMatch(attributes)?.limit === 'unlimited'
  }

  /** For a reset or a block: a check for each of the rule's counters, since overrides may have windows of their own. */
  checkAll(key: string): Check[] {
    return [...this.#counters.values()].map((counter) => this.#checkOf(counter, key, 1, 1, 0))
  }

  /** Undefined for a caller whom an optional rule skips. */
  keyOf(subject: Subject | string): string | undefined {
    let key: string | undefined
    for (let i = 0; i < this.by.length; i++) {
      const part = this.#partOf(subject, this.by[i]!)
      if (part === undefined) return
      key = joinParts(key, part)
    }
    return key ?? 'global'
  }

  #checkUnder(quota: Quota | undefined, key: string, attributes: Subject, cost: number): Check | undefined {
    const limit = quota?.limit ?? this.#limit ?? this.#limitFrom(attributes)
    if (limit === 'unlimited') return
    const counter = quota?.window === undefined ? this.counter : this.#counters.get(quota.window)!
    const burst = limit && (quota?.burst ?? this.#burst ?? limit)
    return this.#checkOf(counter, key, limit, burst, this.fixedCost ?? cost)
  }

  #checkOf(counter: Counter, key: string, limit: number, burst: number, cost: number): RuleCheck {
    return { counter, key, limit, burst, cost, calendar: counter.period && UTC_MONTHS, rule: this }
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
