import { type Subject, textOf } from '../core/subject.js'
import type { Overrides } from './overrides.js'
import type { Need, PerCaller } from './per-caller.js'

// What a rule reads of a caller, and in which order, so that no function of the user's is called in vain.

export type Test = (attributes: Subject) => boolean

/** The parts of a rule that read a caller. */
export interface Reading {
  readonly keyNeeds: readonly Need[]
  readonly optional: boolean
  readonly whenAttributes: readonly string[] | undefined
  readonly matchesWhen: Test | undefined
  readonly overrides: Overrides | undefined
  readonly perCaller: PerCaller
}

export const needsOf = (attributes: readonly string[] = []): Need[] =>
  attributes.map((attribute) => ({ attribute }))

export const hasAll = (attributes: Subject, names: readonly string[]) =>
  names.every((name) => textOf(attributes[name], name) !== undefined)

/** Each need is asked for only if those before it leave the rule in force for the caller. */
export function needsInOrder(rule: Reading): Need[] {
  const { keyNeeds, optional, whenAttributes, matchesWhen, overrides } = rule
  const { limit, anchor, timeZone } = rule.perCaller
  const isUnlimited = (attributes: Subject) => overrides!.firstMatch(attributes)?.limit === 'unlimited'
  const hasKey = both(matchesWhen, testOfHaving(rule))
  const forOverrides = only(hasKey, needsOf(overrides?.conditions.attributes))
  const forKey = (isNeeded: Test | undefined) =>
    keyNeeds.flatMap((need, i) => only(both(isNeeded, testOfHaving(rule, i)), [need]))
  return [
    ...needsOf(whenAttributes),
    // Of the key and the overrides, the one that can rule a caller out comes first.
    ...(optional
      ? [...forKey(matchesWhen), ...forOverrides]
      : [
          ...forOverrides,
          ...forKey(both(matchesWhen, overrides && ((attributes) => !isUnlimited(attributes)))),
        ]),
    ...only(both(hasKey, overrides && ((attributes) => !overrides.firstMatch(attributes))), [limit]),
    ...only(testOfApplying(rule), [anchor, timeZone]),
  ]
}

/** Whether the rule counts a caller whose needs have been read. Undefined if it counts all. */
export function testOfApplying(rule: Reading): Test | undefined {
  const { matchesWhen, overrides } = rule
  const { limit } = rule.perCaller
  const isLimited: Test = (attributes) =>
    (overrides?.firstMatch(attributes)?.limit ?? (limit && attributes[limit.attribute])) !== 'unlimited'
  return both(both(matchesWhen, testOfHaving(rule)), overrides || limit ? isLimited : undefined)
}

/** An optional rule skips the callers who lack one of the first `parts` of its key. */
function testOfHaving({ optional, keyNeeds }: Reading, parts = keyNeeds.length): Test | undefined {
  const names = keyNeeds.slice(0, parts).map(({ attribute }) => attribute)
  return optional && names.length > 0 ? (attributes) => hasAll(attributes, names) : undefined
}

function only(isNeeded: Test | undefined, needs: readonly (Need | undefined)[]): Need[] {
  return needs.flatMap((need) => (need ? [{ ...need, isNeeded }] : []))
}

/** Undefined is the test that every caller passes. */
function both(first: Test | undefined, second: Test | undefined): Test | undefined {
  return first && second ? (attributes) => first(attributes) && second(attributes) : (first ?? second)
}
