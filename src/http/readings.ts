import type { Subject } from '../core/subject.js'
import type { CompiledRule } from '../policy/rule.js'

export type UserFunction = (req: never) => unknown

/** A user's function to call before a stage is decided. */
export interface Reading {
  /** Undefined for the cost. */
  readonly attribute: string | undefined
  readonly read: UserFunction
  /** A rule that needs it, to take the blame for an error: a dry run only if no other does. */
  readonly rule?: CompiledRule
  /** If present, the function is called only when this holds for what has been read so far. */
  readonly isNeeded?: ((subject: Subject) => boolean) | undefined
}

/**
 * What a rule needs, in the order that shows soonest whether it applies: its condition, whom it counts, and then
 * the rest. `functionFor` gives the function of an attribute, if it has one.
 */
export function readingsOfRule(
  rule: CompiledRule,
  functionFor: (attribute: string) => UserFunction | undefined,
  cost: UserFunction | undefined,
): Reading[] {
  const { when, optional, overrides } = rule.options
  const own = new Map<string, UserFunction>(rule.readers)
  const conditions = Object.keys(when ?? {})

  /** The test of whether the rule still applies, once these attributes of `by` are known. */
  function appliesGiven(by: readonly string[]) {
    const required = optional ? by : []
    if (!when && required.length === 0) return undefined
    return (subject: Subject) => rule.isFor(subject) && required.every((name) => !isAbsent(subject[name]))
  }

  function readingOf(attribute: string, isNeeded?: Reading['isNeeded']): Reading[] {
    const read = own.get(attribute) ?? functionFor(attribute)
    return read ? [{ attribute, read, rule, isNeeded }] : []
  }

  const applies = appliesGiven(rule.by)
  const counts = overrides?.length
    ? (subject: Subject) => (applies?.(subject) ?? true) && !rule.isUnlimited(subject)
    : applies
  const rest = rule.attributes.filter((name) => !conditions.includes(name) && !rule.by.includes(name))
  return [
    ...conditions.flatMap((name) => readingOf(name)),
    ...rule.by.flatMap((name, i) => readingOf(name, appliesGiven(rule.by.slice(0, i)))),
    ...rest.filter((name) => !own.has(name)).flatMap((name) => readingOf(name, applies)),
    ...rest.filter((name) => own.has(name)).flatMap((name) => readingOf(name, counts)),
    ...(cost ? [{ attribute: undefined, read: cost, rule, isNeeded: counts }] : []),
  ]
}

/** Leaves out what an earlier reading is sure to give. */
export function withoutRepeats(readings: readonly Reading[]): Reading[] {
  const given = new Set<string | undefined>()
  return readings.filter(({ attribute, isNeeded }) => {
    if (given.has(attribute)) return false
    if (!isNeeded) given.add(attribute)
    return true
  })
}

export const isAbsent = (value: unknown) => value === undefined || value === null || value === ''
