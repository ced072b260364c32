import { isWholeNumber } from '../base/validation.js'
import { type Counter, ownWindowMs } from '../core/check.js'
import { hiddenValue } from '../limiter/monitoring/description.js'
import { Conditions } from '../policy/conditions.js'
import { windowOf } from '../policy/counter.js'
import type { Override } from '../policy/policy.js'
import { UsageError } from './arguments.js'
import { MASKED, type Target } from './client.js'

/** A client's numbers under a rule. */
export interface Quota {
  readonly limit: number | 'unlimited'
  readonly burst: number | undefined
  readonly counter: Counter
  /** Attributes that were not given. With some values of these, an override would give other numbers. */
  readonly assumesNo: readonly string[]
}

/** Undefined if the app works the limit out for each caller, or if the rule's overrides are not known. */
export function quotaOf({ rule, attributes }: Pick<Target, 'rule' | 'attributes'>): Quota | undefined {
  const { overrides, limit, limitFrom, burst } = rule.description
  if (!overrides) return undefined
  // A masked value finds the client's key, but does not tell which overrides apply.
  const given = Object.entries(attributes)
    .filter(([, value]) => !MASKED.test(value))
    .map(([name, value]) => [name, value && rule.source === 'code' ? hiddenValue(name, value) : value])
  const subject = Object.fromEntries(given)

  const needs = new Set<string>()
  let match: Override | undefined
  for (const override of overrides) {
    const clauses = Object.entries(override.when)
    const known = clauses.filter(([name]) => name in subject)
    if (known.length > 0 && !conditionsFor(override, known).matches(subject)) continue
    for (const [name] of clauses) if (!(name in subject)) needs.add(name)
    if (known.length < clauses.length) continue
    match = override
    break
  }
  const found = match?.limit ?? limit ?? givenLimit(limitFrom, attributes)
  if (found === undefined) return undefined
  const counter = rule.counters.find((each) => match?.window && hasWindow(each, match.window)) ?? rule.counter
  return { limit: found, burst: match?.burst ?? burst, counter, assumesNo: [...needs] }
}

/** By override, and by the attributes that are known. A search asks the same of each client that it finds. */
const compiled = new WeakMap<Override, Map<string, Conditions>>()

function conditionsFor(override: Override, known: [string, Override['when'][string]][]): Conditions {
  const byNames = compiled.get(override) ?? new Map<string, Conditions>()
  const names = known.map(([name]) => name).join()
  const conditions = byNames.get(names) ?? new Conditions([Object.fromEntries(known)])
  compiled.set(override, byNames.set(names, conditions))
  return conditions
}

/** The limit that the command line gives, for a rule that takes it from an attribute. */
function givenLimit(from: string | undefined, attributes: Target['attributes']): Quota['limit'] | undefined {
  const text = from === undefined ? undefined : attributes[from]
  if (text === undefined || text === 'unlimited') return text
  if (/^\d+$/.test(text) && isWholeNumber(Number(text))) return Number(text)
  throw new UsageError(`${from} is '${text}': use a whole number from 0 to 10^12, or unlimited`)
}

export const windowOfCounter = (counter: Counter) => counter.period ?? ownWindowMs(counter)

const hasWindow = (counter: Counter, window: string) => windowOfCounter(counter) === windowOf(window)
