import { type Counter, ownWindowMs } from '../core/check.js'
import { MASKED } from '../core/client-key.js'
import { hiddenValue } from '../limiter/monitoring/description.js'
import { windowOf } from '../policy/counter.js'
import { LooseConditions } from '../policy/loose-conditions.js'
import { limitInText } from '../policy/per-caller.js'
import type { Override } from '../policy/policy.js'
import { UsageError } from './arguments.js'
import type { Target } from './client.js'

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
    const unknown = Object.keys(override.when).filter((name) => !(name in subject))
    if (!conditionsOf(override).firstPossible(subject, unknown)) continue
    for (const name of unknown) needs.add(name)
    if (unknown.length > 0) continue
    match = override
    break
  }
  const found = match?.limit ?? limit ?? givenLimit(limitFrom, attributes)
  if (found === undefined) return undefined
  const counter = rule.counters.find((each) => match?.window && hasWindow(each, match.window)) ?? rule.counter
  return { limit: found, burst: match?.burst ?? burst, counter, assumesNo: [...needs] }
}

/** A search asks the same of each client that it finds. */
const compiled = new WeakMap<Override, LooseConditions>()

function conditionsOf(override: Override): LooseConditions {
  if (!compiled.has(override)) compiled.set(override, new LooseConditions([override.when]))
  return compiled.get(override)!
}

/** The limit that the command line gives, for a rule that takes it from an attribute. */
function givenLimit(from: string | undefined, attributes: Target['attributes']): Quota['limit'] | undefined {
  const text = from === undefined ? undefined : attributes[from]
  if (text === undefined) return
  const limit = limitInText(text)
  if (limit !== undefined) return limit
  throw new UsageError(`${from} is '${text}': use a whole number from 0 to 10^12, or unlimited`)
}

export const windowOfCounter = (counter: Counter) => counter.period ?? ownWindowMs(counter)

const hasWindow = (counter: Counter, window: string) => windowOfCounter(counter) === windowOf(window)
