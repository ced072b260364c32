import type { Subject } from '../core/subject.js'
import type { Need } from '../policy/per-caller.js'
import type { CompiledRule } from '../policy/rule.js'

export type UserFunction = (req: never) => unknown

/** A user's function to call before a stage is decided. */
export interface Reading {
  /** Undefined for the cost. */
  readonly attribute: string | undefined
  readonly read: UserFunction
  /** A rule's own function gives it, so it is hidden in the subject. */
  readonly isHidden?: boolean
  /** A rule that needs it. An error is ignored if this is a dry run, so it is one only if no other rule needs it. */
  readonly rule?: CompiledRule
  /** If present, the function is called only when this holds for what has been read so far. */
  readonly isNeeded?: ((subject: Subject) => boolean) | undefined
  /** Set while a warning may still be due that no request has this attribute. */
  isWatched: boolean
}

/** The needs that a function gives: a rule's own, or else one of `identify`. */
export function readingsOf(
  needs: readonly Need[],
  identify: Readonly<Record<string, UserFunction>>,
  rule?: CompiledRule,
): Reading[] {
  return needs.flatMap(({ attribute, read: own, isNeeded }) => {
    const read = own ?? (Object.hasOwn(identify, attribute) ? identify[attribute] : undefined)
    return read ? [{ attribute, read, isHidden: own !== undefined, rule, isNeeded, isWatched: false }] : []
  })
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
