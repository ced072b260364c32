import { invalid } from '../base/errors.js'
import { textOf } from '../core/subject.js'
import type { CompiledRule } from '../policy/rule.js'
import type { Engine } from './engine.js'
import { attributesOf, requireSubject } from './question.js'

/**
 * The rules and client keys that `reset` and `block` act on. A subject with an `endpoint` means the rule as
 * it applies there; any other means the rule of that name on every route.
 *
 * With `sparesStandIns`, an attribute that is there but empty, as in the subject of a request that lacked it, names
 * nobody. Such callers share a key, and one's good login must not clear the others' failures.
 */
export function targetsOf(
  engine: Engine,
  given: unknown,
  name: string | undefined,
  sparesStandIns: boolean,
): [CompiledRule, key: string][] {
  engine.requireOpen()
  const subject = requireSubject(given)
  const policy = engine.policy.current
  const named = (rules: readonly CompiledRule[]) =>
    rules.filter((rule) => name === undefined || rule.name === name)
  const here =
    typeof subject !== 'string' && subject.endpoint ? named(policy.planFor(subject.endpoint).rules) : []
  const rules = here.length > 0 ? here : named(policy.rules)
  if (new Set(rules.map((rule) => rule.name)).size !== 1) {
    throw invalid(
      'rule',
      name,
      `name one of ${[...new Set(policy.rules.map((rule) => rule.name))].join(', ')}`,
    )
  }

  // On other routes the rule may count by attributes that this subject lacks.
  const errors: unknown[] = []
  const targets = rules.flatMap((rule): [CompiledRule, string][] => {
    try {
      const given =
        typeof subject === 'string' ? subject : attributesOf(engine, subject, { rules: [rule], plain: false })
      const key = rule.keyOf(given)
      const isEmpty = (name: string) =>
        typeof given !== 'string' && name in given && textOf(given[name], name) === undefined
      return key === undefined || (sparesStandIns && rule.by.some(isEmpty)) ? [] : [[rule, key]]
    } catch (error) {
      errors.push(error)
      return []
    }
  })
  if (targets.length === 0 && errors.length > 0) throw errors[0]
  return targets
}
