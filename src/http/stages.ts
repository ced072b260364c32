import { BUILT_IN } from '../core/subject.js'
import type { CompiledPolicy, Plan } from '../policy/compile.js'
import type { Cost } from '../policy/cost.js'
import { needsOf } from '../policy/needs.js'
import { needOf } from '../policy/per-caller.js'
import { countsByOutcome } from '../policy/responses.js'
import type { CompiledRule } from '../policy/rule.js'
import { type Reading, readingsOf, type UserFunction, withoutRepeats } from './readings.js'

/** How an adapter spreads a route's rules over the stages of a request, which are numbered from 0. */
export interface Staging {
  readonly first: number
  /** The stage that comes after authentication. */
  readonly last: number
  /** `isEarly` means that the rule needs nothing from authentication, and so can run before it. */
  stageOf(rule: CompiledRule, isEarly: boolean): number
}

/** Decides every rule at this stage. */
export const onlyStage = (index: number): Staging => ({ first: index, last: index, stageOf: () => index })
export const ONE_STAGE = onlyStage(0)

/** The rules of a route that are decided together. */
export interface Stage {
  readonly plan: Plan
  readonly readings: readonly Reading[]
  /** What a skipped request still needs: the attributes of `deny`. */
  readonly denyReadings: readonly Reading[]
  /** The index of the first reading that a caller who is denied or exempt does not need; -1 if there is none. */
  readonly rulesFrom: number
  /** The cost, unless a reading gives it. */
  readonly cost: Cost
  /** Whether a rule depends on how the response ends. */
  readonly awaitsEnd: boolean
  readonly hasSlots: boolean
  /** Whether a rule counts only failures or only successes. */
  readonly hasAttempts: boolean
  /** Whether a rule may make a request wait for its turn. */
  readonly mayDelay: boolean
}

interface Settings {
  readonly identify: Readonly<Record<string, UserFunction>>
  readonly cost: Plan['cost']
  readonly staging: Staging
  /** Called at the first request under each policy, by when the app has declared its routes. */
  readonly onFirstUse?: (policy: CompiledPolicy) => void
}

/** The stages of each plan, worked out once. They are forgotten with their policy. */
export class Stages {
  readonly #known = new WeakMap<CompiledPolicy, WeakMap<Plan, (Stage | undefined)[]>>()

  constructor(private readonly settings: Settings) {}

  of(plan: Plan, policy: CompiledPolicy): readonly (Stage | undefined)[] {
    let stages = this.#known.get(policy)?.get(plan)
    if (!stages) {
      if (!this.#known.has(policy)) this.settings.onFirstUse?.(policy)
      stages = stagesOf(plan, policy, this.settings)
      this.#known.set(policy, (this.#known.get(policy) ?? new WeakMap()).set(plan, stages))
    }
    return stages
  }
}

function stagesOf(plan: Plan, policy: CompiledPolicy, { identify, staging, ...settings }: Settings) {
  const cost = plan.cost ?? settings.cost ?? 1
  // A user's own `ip` comes from headers, which are there from the start.
  const isRead = (attribute: string) => attribute !== 'ip' && Object.hasOwn(identify, attribute)
  const needsCost = (rule: CompiledRule) => typeof cost === 'function' && rule.fixedCost === undefined
  const needsFunction = (rule: CompiledRule) =>
    rule.needs.some(({ attribute, read }) => read || isRead(attribute)) || needsCost(rule)
  // A global rule waits for the rules by user, so that a user who is denied does not spend it.
  const someNeedFunctions = plan.rules.some((rule) => needsFunction(rule) && !rule.options.dryRun)
  const indexOf = (rule: CompiledRule) =>
    staging.stageOf(rule, !needsFunction(rule) && (!someNeedFunctions || rule.by.includes('ip')))

  const named = (attributes: readonly string[]) => readingsOf(needsOf(attributes), identify)

  function readingsFor(rule: CompiledRule): Reading[] {
    const readings = readingsOf(
      rule.needs.filter(({ attribute }) => attribute !== 'ip'),
      identify,
      rule,
    )
    if (typeof cost !== 'function' || !needsCost(rule)) return readings
    return [...readings, { attribute: undefined, read: cost, rule, isNeeded: rule.applies, isWatched: false }]
  }

  const used = new Set(plan.rules.map(indexOf))
  const conditions = [policy.deny, plan.rules.length > 0 ? policy.exempt : undefined]
  if (conditions.some((each) => each?.attributes.some(isRead))) used.add(staging.last)
  if (policy.deny || used.size === 0) used.add(staging.first)

  function stageAt(index: number): Stage | undefined {
    if (!used.has(index)) return
    const rules = plan.rules.filter((rule) => indexOf(rule) === index)
    const isFirst = index === Math.min(...used)
    // An attribute that is read before auth may be wrong, so conditions on one wait for the last stage.
    const ready = (attributes: readonly string[] = []) =>
      attributes.filter((attribute) => (isRead(attribute) ? index === staging.last : isFirst))
    const denyReadings = named([...(isFirst ? ['ip'] : []), ...ready(policy.deny?.attributes)])
    const exemptReadings = plan.rules.length > 0 ? named(ready(policy.exempt?.attributes)) : []

    const needed = rules
      .toSorted((a, b) => Number(a.options.dryRun ?? false) - Number(b.options.dryRun ?? false))
      .flatMap(readingsFor)
    const readings = withoutRepeats([...denyReadings, ...exemptReadings, ...needed])
    const keys = new Set<string | undefined>(rules.flatMap(keysOf))
    for (const reading of readings) reading.isWatched = keys.has(reading.attribute)
    const hasSlots = rules.some(({ counter }) => counter.traits.family === 'slots')
    const hasAttempts = rules.some(({ options }) => countsByOutcome(options))
    return {
      plan: rules.length === plan.rules.length ? plan : { ...plan, rules, sole: undefined },
      readings,
      rulesFrom: policy.deny || policy.exempt ? readings.findIndex(({ rule }) => rule) : -1,
      denyReadings: withoutRepeats(denyReadings),
      cost: typeof cost === 'function' ? 1 : cost,
      awaitsEnd: hasSlots || hasAttempts,
      hasSlots,
      hasAttempts,
      mayDelay: rules.some(({ counter }) => counter.traits.queues),
    }
  }

  return Array.from({ length: staging.last + 1 }, (_, index) => stageAt(index))
}

/** The attributes that the user's functions give a rule. An anchor or a zone may well be missing for every caller. */
function keysOf({ attributes, options, name }: CompiledRule): string[] {
  const mayLack = (['anchor', 'timeZone'] as const).map(
    (field) => needOf(name, field, options[field])?.attribute,
  )
  return attributes.filter((each) => !BUILT_IN.includes(each) && !mayLack.includes(each))
}
