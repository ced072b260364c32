import { clientOf } from '../address.js'
import { MONTH } from '../algorithms/algorithm.js'
import { MAX_REFILL_MS } from '../algorithms/bucket.js'
import { algorithms } from '../algorithms/index.js'
import { parseDuration } from '../duration.js'
import { mistake } from '../mistake.js'
import { Check, type Counter, type Operation, type Owner } from '../store/store.js'
import { joinParts, keyPart, type Subject, shorten, standIn, textOf } from '../subject.js'
import { type Conditions, conditionsOf } from './conditions.js'
import type { OnStoreError, Override, RuleOptions } from './policy.js'
import { MAX_NUMBER, within } from './validation.js'

/** What a limiter brings to each of its rules. */
export interface Context extends Owner {
  /** On HTTP, the attributes that something supplies. */
  readonly supplied: ReadonlySet<string> | undefined
  readonly onStoreError: OnStoreError | undefined
  readonly ipv6Prefix: number
}

/** What tells a rule's counters from those of others, besides its own fields. */
export interface Origin {
  readonly name: string
  /** The route or group that has its own counters, or '' for the whole app. */
  readonly route: string
  /** For an unnamed rule, its settings. */
  readonly settings?: string | undefined
}

/** A user's function, whose result goes into the subject. */
export type Reader = readonly [attribute: string, read: (req: never) => unknown]

interface Quota {
  readonly counter: Counter
  /** Undefined when a function gives it. */
  readonly limit: number | undefined
  readonly burst: number | undefined
}

const MAX_LEASE_MS = 500
/** A rule with more overrides is described to the command without them. */
const MAX_DESCRIBED_OVERRIDES = 100

export function isWholeNumber(value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_NUMBER
}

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
  readonly #limitAttribute: string
  readonly #when: Conditions | undefined
  readonly #overrides: Conditions | undefined
  readonly #quota: Quota
  /** By override; undefined for `'unlimited'`. */
  readonly #quotas: (Quota | undefined)[]
  readonly #counters = new Map<number, Counter>()

  /** `place` is where the user wrote it, for errors. */
  constructor(
    readonly options: RuleOptions,
    readonly origin: Origin,
    private readonly context: Context,
    private readonly place: string,
  ) {
    const { by = 'ip', limit, when, overrides = [] } = options
    this.name = origin.name
    this.#limitAttribute = `${this.name}:limit`
    this.by = typeof by === 'function' ? [`${this.name}:by`] : [by].flat().filter((name) => name !== 'global')
    this.readers = [
      ...(typeof by === 'function' ? [[this.by[0]!, by] as const] : []),
      ...(typeof limit === 'function' ? [[this.#limitAttribute, limit] as const] : []),
    ]
    this.fixedCost = options.algorithm === 'concurrency' ? 1 : options.fixedCost
    this.#when = conditionsOf(when && [when])
    this.#overrides = conditionsOf(overrides.map((override) => override.when))
    const matched = [this.#when, this.#overrides].flatMap((conditions) => conditions?.attributes ?? [])
    this.attributes = [...new Set([...this.by, ...this.readers.map(([attribute]) => attribute), ...matched])]

    this.#checkFields()
    this.#quota = this.#quotaOf(options, place)!
    this.#quotas = overrides.map((override, i) =>
      this.#quotaOf(override, within(within(place, 'overrides'), i)),
    )
  }

  /** The counter of callers who match no override. */
  get counter(): Counter {
    return this.#quota.counter
  }

  /** Undefined when the rule does not apply. `attributes` is the subject, or what a string subject stands for. */
  check(subject: Subject | string, attributes: Subject, op: Operation, cost: number): Check | undefined {
    if (this.#when && !this.#when.matches(attributes)) return
    const quota = this.#quotaFor(attributes)
    const key = quota && this.keyOf(subject)
    return quota && key !== undefined ? this.#checkOf(quota, key, attributes, op, cost) : undefined
  }

  /** For a known client key, whatever `when` says. Undefined if the caller is unlimited. */
  checkKey(key: string, attributes: Subject, op: Operation): Check | undefined {
    const quota = this.#quotaFor(attributes)
    return quota && this.#checkOf(quota, key, attributes, op, 1)
  }

  /** One check for each of the rule's counters, since overrides may have windows of their own. */
  checkAll(key: string, op: Operation, cost: number): Check[] {
    return [...this.#counters.values()].map((counter) => new Check(counter, key, 1, 1, op, cost))
  }

  /** Undefined for a caller whom an optional rule skips. */
  keyOf(subject: Subject | string): string | undefined {
    let key: string | undefined
    for (const attribute of this.by) {
      const part = this.#partOf(subject, attribute)
      if (part === undefined) return
      key = joinParts(key, part)
    }
    return key === undefined ? 'global' : shorten(key)
  }

  #quotaFor(attributes: Subject): Quota | undefined {
    const override = this.#overrides ? this.#overrides.firstMatch(attributes) : -1
    return override < 0 ? this.#quota : this.#quotas[override]
  }

  #checkOf(quota: Quota, key: string, attributes: Subject, op: Operation, cost: number): Check {
    const limit = quota.limit ?? this.#limitFrom(attributes)
    return new Check(quota.counter, key, limit, limit && (quota.burst ?? limit), op, this.fixedCost ?? cost)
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
    throw mistake(
      `the attribute '${attribute}'`,
      subject[attribute],
      `rule '${this.name}' counts by it; pass it, or set \`by\` or \`optional\` on the rule`,
    )
  }

  #limitFrom(attributes: Subject): number {
    const limit = attributes[this.#limitAttribute]
    if (isWholeNumber(limit)) return limit
    throw mistake(
      `the limit of rule '${this.name}'`,
      limit,
      'its function must return a whole number from 0 to 10^12',
    )
  }

  #checkFields(): void {
    const { options, context, place } = this
    const { algorithm, scope } = options
    const refuse = (field: keyof RuleOptions, mend: string) => {
      if (options[field] !== undefined) throw mistake(within(place, field), options[field], mend)
    }
    if (algorithm !== 'leaky-bucket') refuse('maxDelay', "only algorithm 'leaky-bucket' makes requests wait")
    if (algorithm === 'concurrency') {
      for (const field of ['fixedCost', 'count', 'blockFor'] as const)
        refuse(field, 'it does not apply to concurrency')
    }
    if (
      scope === 'leased' &&
      (algorithm === 'concurrency' || algorithm === 'leaky-bucket' || options.blockFor)
    ) {
      refuse('scope', 'queues, concurrency and lockouts need Redis to see each request')
    }
    const own = this.readers.map(([attribute]) => attribute)
    requireSupplied(
      this.attributes.filter((attribute) => !own.includes(attribute)),
      context,
      place || 'the rule',
    )
  }

  #quotaOf(terms: RuleOptions | Override, place: string): Quota | undefined {
    if (terms.limit === 'unlimited') return
    const { algorithm = 'rolling-window' } = this.options
    const limit = typeof terms.limit === 'function' ? undefined : terms.limit
    const { window = this.options.window, burst = this.options.burst } = terms
    const refuse = (field: string, value: unknown, mend: string) => mistake(within(place, field), value, mend)
    if (terms.limit === undefined) throw refuse('limit', undefined, 'a new rule needs a limit and a window')
    if (window === undefined) throw refuse('window', undefined, 'a new rule needs a limit and a window')
    if (window === 'month' && algorithm !== 'fixed-window') {
      throw refuse('window', window, "calendar months need algorithm 'fixed-window'; or use '30d'")
    }
    if (burst !== undefined && algorithms[algorithm].family !== 'bucket') {
      throw refuse('burst', burst, "only 'token-bucket', 'gcra' and 'leaky-bucket' have one; set `algorithm`")
    }
    const windowMs = window === 'month' ? MONTH : parseDuration(window)!
    if (limit && burst && (burst * windowMs) / limit > MAX_REFILL_MS) {
      throw refuse('burst', burst, 'at this rate it would take over 100 years to refill')
    }
    if (!this.#counters.has(windowMs)) this.#counters.set(windowMs, this.#counterOf(windowMs))
    return { counter: this.#counters.get(windowMs)!, limit, burst }
  }

  #counterOf(windowMs: number): Counter {
    const { options, origin, context } = this
    const { algorithm = 'rolling-window', scope = 'shared', count = 'all', dryRun = false } = options
    const { code, family } = algorithms[algorithm]
    const blockForMs = [options.blockFor ?? []].flat().map((step) => parseDuration(step)!)
    const leaseMs = scope === 'leased' ? Math.min(Math.ceil(windowMs / 100) || MAX_LEASE_MS, MAX_LEASE_MS) : 0
    const guards = count !== 'all' || blockForMs.length > 0 || family === 'slots'
    return {
      rule: origin.name,
      owner: context,
      identity: JSON.stringify([origin.name, origin.route, code, windowMs, this.by, origin.settings ?? '']),
      unnamed: origin.settings !== undefined,
      algorithm,
      windowMs: family === 'log' ? windowMs + leaseMs : windowMs,
      maxDelayMs: parseDuration(options.maxDelay ?? '30s')!,
      leaseMs,
      blockForMs,
      locksWhenFull: count === 'failures' && blockForMs.length > 0,
      dryRun,
      scope,
      // An outage must not open a login, whatever the limiter does for its other rules.
      onStoreError:
        options.onStoreError ??
        (guards && context.onStoreError !== 'closed' ? 'local' : context.onStoreError),
      options,
      describe: (limit) => this.#describe(limit),
    }
  }

  /** As plain data, with the limit last seen in place of a function. */
  #describe(lastLimit: number): string {
    const { limit, overrides = [] } = this.options
    const options = {
      ...this.options,
      by: this.options.by && (this.by.length > 0 ? this.by : 'global'),
      limit: typeof limit === 'function' ? lastLimit : limit,
      overrides: overrides.length <= MAX_DESCRIBED_OVERRIDES ? overrides : [],
    }
    const { mount, ipv6Prefix } = this.context
    return JSON.stringify({ options, origin: this.origin, mount, ipv6Prefix })
  }
}

/** The identity of a rule that has no name: whatever shapes its counts, besides what every identity holds. */
export function settingsOf(options: RuleOptions): string {
  const { limit, burst, fixedCost, count = 'all', blockFor = [], when, dryRun = false } = options
  return JSON.stringify([limit, burst, fixedCost, count, [blockFor].flat().map(parseDuration), when, dryRun])
}

export function requireSupplied(attributes: readonly string[], { supplied }: Context, place: string): void {
  const missing = supplied && attributes.find((attribute) => !supplied.has(attribute))
  if (!missing) return
  throw mistake(
    `an attribute of ${place}`,
    missing,
    `nothing supplies it; add it to \`identify\`, or use one of ${[...supplied].join(', ')}`,
  )
}
