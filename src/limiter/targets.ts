import { parseRange } from '../base/address.js'
import { invalid } from '../base/errors.js'
import type { Check } from '../core/check.js'
import { type Subject, textOf } from '../core/subject.js'
import type { CompiledPolicy } from '../policy/compile.js'
import type { CompiledRule } from '../policy/rule.js'
import type { Engine } from './engine.js'
import { keyAttributesOf } from './question.js'

/** With an `endpoint`, the rule of that name as it applies there; without, on every route. */
export function rulesNamed(
  policy: CompiledPolicy,
  endpoint: unknown,
  name: string | undefined,
): CompiledRule[] {
  const named = (rules: readonly CompiledRule[]) =>
    rules.filter((rule) => name === undefined || rule.name === name)
  const here = endpoint ? named(policy.planFor(endpoint).rules) : []
  return here.length > 0 ? here : named(policy.rules)
}

/** The error for a `rule` option that is wrong, or missing where there are several. */
export const noSuchRule = (name: string | undefined, rules: readonly CompiledRule[]) =>
  invalid('rule', name, `name one of ${[...new Set(rules.map((rule) => rule.name))].join(', ')}`)

export const endpointOf = (subject: Subject | string) =>
  typeof subject === 'string' ? undefined : subject.endpoint

/**
 * The counts that `reset` and `block` act on, as a check for each.
 *
 * With `ignoresEmpty`, an attribute that is there but empty, as in the subject of a request that lacked it, names
 * nobody. Such callers share their address's key, and one's good login must not clear the others' failures.
 */
export function targetsOf(
  engine: Engine,
  subject: Subject | string,
  name: string | undefined,
  ignoresEmpty: boolean,
): Check[] {
  engine.requireOpen()
  if (engine.context.supplied) refuseRange(typeof subject === 'string' ? subject : subject.ip)
  const policy = engine.policy.current
  const rules = rulesNamed(policy, endpointOf(subject), name)
  if (rules.length === 0 || rules.some((rule) => rule.name !== rules[0]!.name))
    throw noSuchRule(name, policy.rules)

  // On other routes the rule may count by attributes that this subject lacks.
  const errors: unknown[] = []
  const targets: Check[] = []
  for (const rule of rules) {
    try {
      const given = typeof subject === 'string' ? subject : keyAttributesOf(engine, subject, rule)
      const key = rule.keyOf(given)
      const isEmpty = (name: string) =>
        typeof given !== 'string' && name in given && textOf(given[name], name) === undefined
      if (key !== undefined && !(ignoresEmpty && rule.by.some(isEmpty))) targets.push(...rule.checkAll(key))
    } catch (error) {
      errors.push(error)
    }
  }
  if (targets.length === 0 && errors.length > 0) throw errors[0]
  return targets
}

/** On HTTP no client has a range as its address, so a change to one would reach nobody. */
function refuseRange(ip: unknown): void {
  if (typeof ip !== 'string' || !ip.includes('/') || !parseRange(ip)) return
  const fix =
    'pass one address, which stands for the network that the rule counts; to refuse a range, use `deny`'
  throw invalid('ip', ip, fix)
}
