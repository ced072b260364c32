import { BUILT_IN } from '../core/subject.js'
import type { CompiledPolicy, Plan } from '../policy/compile.js'
import type { CompiledRule } from '../policy/rule.js'

/** When rules are decided. Express has only the first; Fastify has them as onRequest, preValidation and preHandler. */
export const EARLY = 0
export const BEFORE_AUTH = 1
export const LATE = 2
export type Moment = typeof EARLY | typeof BEFORE_AUTH | typeof LATE

/** A user's function to call before a stage is decided. */
export interface Reading {
  /** Undefined for the cost. */
  readonly attribute: string | undefined
  readonly read: (req: never) => unknown
  /** A rule that needs it, to take the blame for an error: a dry run only if no other does. */
  readonly rule: CompiledRule | undefined
}

/** The rules of a route that are decided together. */
export interface Stage {
  readonly plan: Plan
  readonly readings: readonly Reading[]
  /** What a skipped request still needs: the attributes of `deny`. */
  readonly screening: readonly Reading[]
  /** The cost, unless a reading gives it. */
  readonly cost: number
  /** Whether a rule has to hear how the response ends. */
  readonly awaitsOutcome: boolean
  /** The attributes that the user's functions give the rules. */
  readonly keys: readonly string[]
}

export type Stages = readonly [early?: Stage, beforeAuth?: Stage, late?: Stage]

interface Settings {
  readonly identify: Readonly<Record<string, (req: never) => unknown>>
  readonly cost: Plan['cost']
  /** Decide everything at this moment. */
  readonly only: Moment | undefined
}

/** Divides a route's rules so that those by address shield authentication, and the rest can see its result. */
export function stagesOf(
  plan: Plan,
  policy: CompiledPolicy,
  { identify, only, ...settings }: Settings,
): Stages {
  const cost = plan.cost ?? settings.cost ?? 1
  // A user's own `ip` comes from headers, which are there from the start.
  const isRead = (attribute: string) => attribute !== 'ip' && Object.hasOwn(identify, attribute)
  const needsCost = (rule: CompiledRule) => typeof cost === 'function' && rule.fixedCost === undefined
  const needsFunction = (rule: CompiledRule) =>
    rule.readers.length > 0 || rule.attributes.some(isRead) || needsCost(rule)
  const divided = plan.rules.some((rule) => needsFunction(rule) && !rule.options.dryRun)

  function momentOf(rule: CompiledRule): Moment {
    if (only !== undefined) return only
    if (!needsFunction(rule) && (!divided || rule.by.includes('ip'))) return EARLY
    return rule.options.count === 'failures' ? BEFORE_AUTH : LATE
  }

  function readingsOf(attributes: readonly string[], rule?: CompiledRule): Reading[] {
    const own = attributes.filter((attribute) => Object.hasOwn(identify, attribute))
    return own.map((attribute) => ({ attribute, read: identify[attribute]!, rule }))
  }

  const moments = new Set(plan.rules.map(momentOf))
  const conditions = [policy.deny, plan.rules.length > 0 ? policy.exempt : undefined]
  if (conditions.some((each) => each?.attributes.some(isRead))) moments.add(only ?? LATE)
  if (policy.deny || moments.size === 0) moments.add(only ?? EARLY)

  function stageAt(moment: Moment): Stage | undefined {
    if (!moments.has(moment)) return
    const rules = plan.rules.filter((rule) => momentOf(rule) === moment)
    const isFirst = moment === Math.min(...moments)
    // An attribute that is read before auth may be wrong, so conditions on one wait for the last stage.
    const ready = (attributes: readonly string[] = []) =>
      attributes.filter((attribute) => (isRead(attribute) ? moment === (only ?? LATE) : isFirst))
    const screening = readingsOf([...(isFirst ? ['ip'] : []), ...ready(policy.deny?.attributes)])
    const exempting = plan.rules.length > 0 ? readingsOf(ready(policy.exempt?.attributes)) : []

    const needed = rules
      .toSorted((a, b) => Number(a.options.dryRun ?? false) - Number(b.options.dryRun ?? false))
      .flatMap((rule) => [
        ...readingsOf(rule.attributes.filter(isRead), rule),
        ...rule.readers.map(([attribute, read]) => ({ attribute, read, rule })),
        ...(typeof cost === 'function' && needsCost(rule)
          ? [{ attribute: undefined, read: cost, rule }]
          : []),
      ])
    return {
      plan: rules.length === plan.rules.length ? plan : { ...plan, rules },
      readings: firstOfEach([...screening, ...exempting, ...needed]),
      screening: firstOfEach(screening),
      cost: typeof cost === 'number' ? cost : 1,
      awaitsOutcome: rules.some(
        ({ options }) => options.algorithm === 'concurrency' || (options.count ?? 'all') !== 'all',
      ),
      keys: [...new Set(rules.flatMap((rule) => rule.attributes.filter((name) => !BUILT_IN.includes(name))))],
    }
  }

  return [stageAt(EARLY), stageAt(BEFORE_AUTH), stageAt(LATE)]
}

function firstOfEach(readings: readonly Reading[]): Reading[] {
  return readings.filter(
    ({ attribute }, i) => readings.findIndex((other) => other.attribute === attribute) === i,
  )
}
