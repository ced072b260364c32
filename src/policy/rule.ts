import { clientOf } from '../base/address.js'
import { invalid, partOf } from '../base/errors.js'
import { traitsOf } from '../core/algorithms/index.js'
import { type Check, type Counter, standInLimitOf } from '../core/check.js'
import { joinParts, keyPart, standIn } from '../core/client-key.js'
import { type Outcome, outcomeOf } from '../core/outcome.js'
import { BUILT_IN, type Subject, textOf } from '../core/subject.js'
import { type Conditions, conditionsOf } from './conditions.js'
import { refuseConflicts } from './conflicts.js'
import { amountIn, type Cost } from './cost.js'
import { type Context, counterOf, type Origin, readsAddresses, type Window, windowOf } from './counter.js'
import { LooseConditions } from './loose-conditions.js'
import { hasAll, needsInOrder, needsOf, type Reading, type Test, testOfApplying } from './needs.js'
import { Overrides, type Quota } from './overrides.js'
import { NEEDS_REQUEST, type Need, needOf, PerCaller } from './per-caller.js'
import type { Limit, RuleOptions } from './policy.js'

/**
 * A check that knows its rule. Stores pass the extra field along, and never read it. A class, since after a
 * burst V8 takes a literal's objects for long-lived.
 */
class RuleCheck implements Check {
  storedKey: string | undefined = undefined

  constructor(
    readonly counter: Counter,
    readonly key: string,
    readonly limit: number,
    readonly burst: number,
    readonly cost: number,
    readonly needsRoom: boolean,
    readonly calendar: Check['calendar'],
    readonly rule: CompiledRule,
  ) {}

  withKey(key: string): RuleCheck {
    const { counter, limit, burst, cost, needsRoom, calendar, rule } = this
    return new RuleCheck(counter, key, limit, burst, cost, needsRoom, calendar, rule)
  }
}

/** The outcome of a rule's `usual` check, as that of the client for whom it was made. */
export function withKey(outcome: Outcome, key: string): Outcome {
  const { verdict, used, remaining, resetMs, waitMs, at, chargeId, generation } = outcome
  const check = (outcome.check as RuleCheck).withKey(key)
  return outcomeOf(check, verdict, used, remaining, resetMs, waitMs, at, chargeId, generation)
}

/** How to read one caller's count. */
export interface Lookup {
  readonly check: Check
  /** Undefined if the caller's attributes do not tell it. */
  readonly limit: Limit | undefined
  /** Whether they tell when a count that starts now would end. */
  readonly knowsPeriod: boolean
}

/** The rule that made an outcome's check. */
export const ruleOf = ({ check }: Pick<Outcome, 'check'>): CompiledRule => (check as RuleCheck).rule

/** A rule, compiled: it turns a subject into a check. */
export class CompiledRule {
  readonly name: string
  /** The attributes that make up the client key; none for `'global'`. */
  readonly by: readonly string[]
  /** What it reads of a caller, in order. */
  readonly needs: readonly Need[]
  /** What it reads to make a client key. */
  readonly keyNeeds: readonly Need[]
  /** Whether it counts a caller whose `needs` have been read. Undefined if it counts all. */
  readonly applies: Test | undefined
  readonly unit: string | undefined
  /** In ascending order. */
  readonly notifyAt: readonly number[] | undefined
  /** Undefined when it charges what the request costs. */
  readonly fixedCost: number | undefined
  /** The counter of callers whose override, if they have one, keeps the rule's window. */
  readonly counter: Counter
  /** Whether a charge leaves something to do: a slot to keep alive, or thresholds to look at. */
  readonly hasFollowUp: boolean
  /** Whether a string subject is read as an address, under `by: 'ip'`. */
  readonly stringIsAddress: boolean
  /** Undefined when it differs by caller. */
  readonly #limit: number | undefined
  readonly #burst: number | undefined
  readonly #perCaller: PerCaller
  readonly #when: Conditions | undefined
  readonly #looseWhen: LooseConditions | undefined
  readonly #overrides: Overrides | undefined
  readonly ipv4Prefix: number | undefined
  readonly ipv6Prefix: number
  /** The check of every caller at a cost of 1, but for its key. Undefined if it depends on more. */
  readonly usual: RuleCheck | undefined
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
    this.#perCaller = new PerCaller(this.name, options, parent ? parent.#perCaller : undefined)
    this.ipv4Prefix = options.ipv4Prefix ?? context.ipv4Prefix
    this.ipv6Prefix = options.ipv6Prefix ?? context.ipv6Prefix
    this.stringIsAddress =
      readsAddresses(context) || Boolean(options.by || options.ipv4Prefix || options.ipv6Prefix)
    this.keyNeeds =
      typeof by === 'function'
        ? [needOf(this.name, 'by', by)!]
        : needsOf([by].flat().filter((name) => name !== 'global'))
    this.by = this.keyNeeds.map(({ attribute }) => attribute)
    this.unit = options.unit
    this.notifyAt = options.notifyAt && [...new Set(options.notifyAt)].sort((a, b) => a - b)
    this.fixedCost = traitsOf(options.algorithm).family === 'slots' ? 1 : options.fixedCost
    this.hasFollowUp = traitsOf(options.algorithm).family === 'slots' || this.notifyAt !== undefined
    this.#when = conditionsOf(when && [when])
    this.#looseWhen = when && new LooseConditions([when])
    if (parent?.options.overrides === overrides) this.#overrides = parent.#overrides
    else if (overrides.length > 0) this.#overrides = new Overrides(overrides)
    refuseConflicts(options, this.#overrides, place)

    const matchesWhen = when && ((attributes: Subject) => this.#when!.matches(attributes))
    this.needs = needsInOrder(this.#reading(matchesWhen))
    this.applies = testOfApplying(this.#reading(matchesWhen))
    const named = this.needs.filter(({ read }) => !read).map(({ attribute }) => attribute)
    requireSupplied(named, context, place || 'the rule')
    if (
      context.supplied?.has('ip') === false &&
      !options.optional &&
      this.by.some((name) => !BUILT_IN.includes(name))
    ) {
      const fix = `${place || 'the rule'} counts a caller without its attributes by address; add it, or make the rule \`optional\``
      throw invalid('identify.ip', undefined, fix)
    }

    const own = windowOf(options.window!)
    for (const window of [own, ...(this.#overrides?.windows ?? [])]) {
      if (window !== undefined && !this.#counters.has(window))
        this.#counters.set(window, counterOf(this, window))
    }
    this.counter = this.#counters.get(own)!
    const isSameForAll = typeof limit === 'number' && !when && !this.#overrides && !this.counter.period
    this.usual = isSameForAll ? this.#checkUnder(undefined, '', limit, {}, 1) : undefined
  }

  /** Its own, and then those of overrides with other windows. */
  get counters(): Counter[] {
    return [...this.#counters.values()]
  }

  /** Every attribute that it reads, those that its functions give included. */
  get attributes(): string[] {
    return [...new Set(this.needs.map(({ attribute }) => attribute))]
  }

  get matchesEndpoints(): boolean {
    return [this.#when, this.#overrides?.conditions].some((each) => each?.attributes.includes('endpoint'))
  }

  /** As `needs`, for a caller's usage, which may be asked for from any endpoint. */
  get needsForUsage(): readonly Need[] {
    return this.#when ? needsInOrder(this.#reading((attributes) => this.#couldMatch(attributes))) : this.needs
  }

  /** Undefined when the rule does not apply. `attributes` is the subject, or what a string subject stands for. */
  check(subject: Subject | string, attributes: Subject, cost: Cost): Check | undefined {
    const keyed = typeof subject === 'string' ? subject : attributes
    const { usual } = this
    if (!usual || cost !== 1) return this.#checkFor(keyed, attributes, cost)
    const key = this.keyOf(keyed)
    return key === undefined ? undefined : usual.withKey(key)
  }

  /** What a string subject is counted as, before it is escaped. */
  valueFor(subject: string, attribute = this.by[0]): string {
    return attribute === 'ip' && this.stringIsAddress ? this.#clientOf(subject) : subject
  }

  /**
   * For a known client key, whatever `when` says. If the caller is unlimited, or `attributes` do not tell their
   * limit, the check is only good for reading the count. Throws if they do not even tell which count it is.
   */
  lookUp(key: string, attributes: Subject, isExempt: boolean): Lookup {
    const undecidedBy = this.#overrides?.undecidedBy(attributes)
    if (undecidedBy !== undefined && this.#counters.size > 1) {
      throw invalid(
        `the attribute '${undecidedBy}'`,
        undefined,
        `it decides the window of rule '${this.name}'; pass it`,
      )
    }
    const quota = this.#overrides?.firstMatch(attributes)
    const need = this.#perCaller.limit
    const isTold = undecidedBy === undefined && (quota || !need || attributes[need.attribute] != null)
    let limit: Limit | undefined
    if (isExempt) limit = 'unlimited'
    else if (isTold) limit = quota?.limit ?? this.#perCaller.limitFor(attributes)
    const limitToRead = typeof limit === 'number' ? limit : standInLimitOf(this.counter)
    const check = this.#checkUnder(quota, key, limitToRead, attributes, 1)
    return { check, limit, knowsPeriod: !check.calendar || this.#perCaller.tellsCalendar(attributes) }
  }

  /** For a reset or a block: a check for each of the rule's counters, since overrides may have windows of their own. */
  checkAll(key: string): Check[] {
    return this.counters.map((counter) => this.#checkOf(counter, key, 1, 1, 0, {}))
  }

  /** Whether the subject supplies all of `by`, and `when` does not rule it out on every endpoint. */
  concerns(attributes: Subject): boolean {
    return this.#couldMatch(attributes) && hasAll(attributes, this.by)
  }

  /** Undefined for a caller whom an optional rule skips. */
  keyOf(subject: Subject | string): string | undefined {
    return this.by.length === 1 ? this.#partOf(subject, this.by[0]!) : this.#joinedKeyOf(subject)
  }

  #reading(matchesWhen: Test | undefined): Reading {
    return {
      keyNeeds: this.keyNeeds,
      optional: this.options.optional ?? false,
      whenAttributes: this.#when?.attributes,
      matchesWhen,
      overrides: this.#overrides,
      perCaller: this.#perCaller,
    }
  }

  #couldMatch(attributes: Subject): boolean {
    if (!this.#when) return true
    const unknown = this.#when.attributes.filter(
      (name) => name === 'endpoint' || name === 'method' || !(name in attributes),
    )
    return this.#looseWhen!.firstPossible(attributes, unknown) !== undefined
  }

  #checkFor(keyed: Subject | string, attributes: Subject, cost: Cost): Check | undefined {
    if (this.#when && !this.#when.matches(attributes)) return
    const quota = this.#overrides?.firstMatch(attributes)
    if (quota?.limit === 'unlimited') return
    const key = this.keyOf(keyed)
    if (key === undefined) return
    const limit = quota?.limit ?? this.#limit ?? this.#perCaller.limitFor(attributes)
    if (limit === 'unlimited') return
    if (this.#perCaller.readsCalendar) this.#perCaller.requireCalendar(attributes)
    return this.#checkUnder(quota, key, limit, attributes, cost)
  }

  #checkUnder(
    quota: Quota | undefined,
    key: string,
    limit: number,
    attributes: Subject,
    cost: Cost,
  ): RuleCheck {
    const counter = quota?.window === undefined ? this.counter : this.#counters.get(quota.window)!
    const burst = limit && (quota?.burst ?? this.#burst ?? limit)
    const amount = this.fixedCost ?? amountIn(cost, this.unit) ?? (this.unit === undefined ? 1 : undefined)
    return this.#checkOf(counter, key, limit, burst, amount, attributes)
  }

  /** Without an amount, the caller pays afterwards. */
  #checkOf(
    counter: Counter,
    key: string,
    limit: number,
    burst: number,
    amount: number | undefined,
    attributes: Subject,
  ): RuleCheck {
    const calendar = counter.period && this.#perCaller.calendarFor(counter.period, attributes)
    return new RuleCheck(counter, key, limit, burst, amount ?? 0, amount === undefined, calendar, this)
  }

  #joinedKeyOf(subject: Subject | string): string | undefined {
    let key: string | undefined
    for (let i = 0; i < this.by.length; i++) {
      const part = this.#partOf(subject, this.by[i]!)
      if (part === undefined) return
      key = joinParts(key, part)
    }
    return key ?? 'global'
  }

  #partOf(subject: Subject | string, attribute: string): string | undefined {
    if (typeof subject === 'string') return keyPart(this.valueFor(subject, attribute))
    const text = textOf(subject[attribute], attribute)
    if (text !== undefined) return keyPart(attribute === 'ip' ? this.#clientOf(text) : text)
    return this.#missingPart(subject, attribute)
  }

  #missingPart(subject: Subject, attribute: string): string | undefined {
    const isFunction = typeof this.options.by === 'function'
    if (isFunction && !(attribute in subject))
      throw invalid(`the key of rule '${this.name}'`, undefined, NEEDS_REQUEST)
    if (this.options.optional) return
    const ip = textOf(subject.ip, 'ip')
    if (ip !== undefined) return standIn(this.#clientOf(ip))
    throw invalid(
      isFunction ? 'what `by` returned' : `the attribute '${attribute}'`,
      subject[attribute],
      `rule '${this.name}' counts by it; pass it, or set \`by\` or \`optional\` on the rule`,
    )
  }

  #clientOf(address: string): string {
    return clientOf(address, this.ipv6Prefix, this.ipv4Prefix)
  }
}

export function requireSupplied(attributes: readonly string[], { supplied }: Context, place: string): void {
  const missing = supplied && attributes.find((attribute) => !supplied.has(attribute))
  if (!missing) return
  throw invalid(
    partOf('an attribute of', place),
    missing,
    `nothing supplies it; add it to \`identify\`, or use one of ${[...supplied].join(', ')}`,
  )
}
