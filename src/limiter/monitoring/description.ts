import { digest } from '../../base/digest.js'
import { MAX_DURATION_MS, MINUTE_MS } from '../../base/duration.js'
import { traitsOf } from '../../core/algorithms/index.js'
import { type CatalogEntry, RENEW_MS } from '../../core/catalog.js'
import { type Counter, hiddenIdentity } from '../../core/check.js'
import { STRIKES_KEPT_MS } from '../../core/judge.js'
import { BUILT_IN } from '../../core/subject.js'
import { readsAddresses } from '../../policy/counter.js'
import type { Override } from '../../policy/policy.js'
import type { CompiledRule } from '../../policy/rule.js'

/** What the command needs to know of a rule, as plain data. It is stored format, and holds no secret. */
export interface Description {
  readonly rule: string
  readonly route: string
  /** Tells a route's rule from the one that another limiter around the same route has for it. */
  readonly place?: string
  /** The rule's own first, and then those of overrides with other windows. Identities are hidden. */
  readonly counters: readonly Omit<Counter, 'traits'>[]
  readonly window: string
  readonly count: string
  /** All that it reads of a caller. */
  readonly attributes: readonly string[]
  /** Absent when it differs from caller to caller. */
  readonly limit?: number
  /** The attribute that holds each caller's limit, if one does. */
  readonly limitFrom?: string
  readonly unit?: string
  readonly burst?: number
  readonly cost: number
  /** Absent when there are too many. In Redis, their conditions have gone through `hiddenValue`. */
  readonly overrides?: readonly Override[]
  readonly ipv4Prefix?: number
  readonly ipv6Prefix: number
  /** Outside HTTP, a rule without `by` or a prefix counts by whatever text it is given. */
  readonly takesAnyText: boolean
  /** How the limiter reads addresses under a rule that does not say, such as one that a policy adds later. */
  readonly limiter: {
    readonly ipv4Prefix?: number
    readonly ipv6Prefix: number
    readonly readsAddresses: boolean
  }
  readonly historyMinutes: number
}

/** How many values the conditions of overrides may hold, in one rule and in all, before they are left out. */
const MAX_VALUES_PER_RULE = 100
const MAX_VALUES = 2000
/** A server may leave renewing to another, which did so up to a minute ago, and then has traffic for a minute more. */
const GRACE_MS = 3 * RENEW_MS
const NO_OVERRIDES: readonly Override[] = []

/** Conditions often name API keys. Ranges and patterns are no secret, and could not be matched as digests. */
export const hiddenValue = (attribute: string, value: unknown) =>
  BUILT_IN.includes(attribute) ? String(value) : digest(String(value)).slice(0, 16)

/** With the rule's overrides as they were written, so this is not for Redis. */
export function describe(rule: CompiledRule, historyMinutes: number): Description {
  const { options, context } = rule
  return {
    rule: rule.name,
    route: rule.origin.route || rule.origin.place?.trim() || '',
    place: (rule.origin.route && rule.origin.place) || undefined,
    counters: rule.counters.map(describeCounter),
    window: options.window!,
    count: options.count ?? 'all',
    attributes: rule.attributes,
    limit: typeof options.limit === 'number' ? options.limit : undefined,
    limitFrom: typeof options.limit === 'object' ? options.limit.from : undefined,
    unit: options.unit,
    burst: options.burst,
    cost: rule.fixedCost ?? 1,
    overrides: options.overrides ?? NO_OVERRIDES,
    ipv4Prefix: rule.ipv4Prefix,
    ipv6Prefix: rule.ipv6Prefix,
    takesAnyText: !rule.stringIsAddress,
    limiter: {
      ipv4Prefix: context.ipv4Prefix,
      ipv6Prefix: context.ipv6Prefix,
      readsAddresses: readsAddresses(context),
    },
    historyMinutes,
  }
}

/** Field by field, so that nothing new reaches Redis by accident. An identity may hold the values of `when`. */
function describeCounter(counter: Counter): Description['counters'][number] {
  const { rule, by, reveal, algorithm, windowMs, period, maxDelayMs, leaseMs, blockForMs } = counter
  const { locksWhenFull, chargesLast, dryRun, scope, onStoreError } = counter
  return {
    ...{ rule, by, reveal, algorithm, windowMs, period, maxDelayMs, leaseMs, blockForMs },
    ...{ locksWhenFull, chargesLast, dryRun, scope, onStoreError },
    identity: hiddenIdentity(counter.identity),
    lockIdentity: hiddenIdentity(counter.lockIdentity),
    format1Identity: hiddenIdentity(counter.format1Identity),
  }
}

/** Each is kept for as long as its rule's counts, lockouts and history, and at least for `leastMs`. */
export function entriesOf(descriptions: readonly Description[], leastMs = 0): CatalogEntry[] {
  let room = MAX_VALUES
  const distinct = new Map(descriptions.map((description) => [idOfRule(description), description]))
  return Array.from(distinct, ([id, description]) => {
    const size = sizeOf(description.overrides)
    const fits = size <= Math.min(room, MAX_VALUES_PER_RULE)
    if (fits) room -= size
    const overrides = fits ? description.overrides!.map(withHiddenValues) : undefined
    const lifeMs = Math.ceil(Math.max(lifeMsOf(description), leastMs)) + GRACE_MS
    return { id, description: JSON.stringify({ ...description, overrides }), lifeMs }
  })
}

export const idOfRule = ({ counters }: Description) => counters[0]!.identity

/** The same for a rule and the one that takes its place after a change. */
export const roleOf = ({ rule, route, place }: Description) => JSON.stringify([rule, route, place])

function sizeOf(overrides: readonly Override[] | undefined): number {
  if (!overrides || overrides.length > MAX_VALUES_PER_RULE) return Number.POSITIVE_INFINITY
  const clauses = overrides.flatMap(({ when }) => Object.values(when))
  return clauses.reduce<number>((sum, values) => sum + (Array.isArray(values) ? values.length : 1), 0)
}

function withHiddenValues({ when, ...numbers }: Override): Override {
  const clauses = Object.entries(when).map(([attribute, values]) => [
    attribute,
    [values].flat().map((value) => hiddenValue(attribute, value)),
  ])
  return { ...numbers, when: Object.fromEntries(clauses) }
}

/** Hundreds of routes may inherit thousands of overrides. */
const slowestRefills = new WeakMap<readonly Override[], { perBurst: number; slowest: number }>()

/** How many windows a full bucket can take to empty. */
function refillsOf({ limit = 1, burst, overrides = NO_OVERRIDES }: Description): number {
  let known = slowestRefills.get(overrides)
  if (!known) {
    known = { perBurst: 0, slowest: 0 }
    for (const override of overrides) {
      const rate = Number(override.limit) || Number.POSITIVE_INFINITY
      if (override.burst) known.slowest = Math.max(known.slowest, override.burst / rate)
      else known.perBurst = Math.max(known.perBurst, 1 / rate)
    }
    slowestRefills.set(overrides, known)
  }
  return Math.max(known.slowest, (burst ?? 0) * Math.max(known.perBurst, 1 / (limit || 1)))
}

function lifeMsOf(description: Description): number {
  const { counters, historyMinutes } = description
  const { startsAfresh, family } = traitsOf(counters[0]!.algorithm)
  // A calendar period may be longer than usual. A sliding counter weighs the last window, and a queue has a place more.
  const windows = startsAfresh
    ? 1.05
    : family === 'log' || family === 'slots'
      ? 1
      : Math.max(2, refillsOf(description) + 1)
  const countsMs = Math.min(
    windows * Math.max(...counters.map(({ windowMs }) => windowMs)),
    100 * MAX_DURATION_MS,
  )
  const steps = counters[0]!.blockForMs
  const locksMs = Math.max(0, ...steps) + (steps.length > 1 ? STRIKES_KEPT_MS : 0)
  return Math.max(countsMs, locksMs, historyMinutes * MINUTE_MS)
}
