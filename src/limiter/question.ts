import { invalid } from '../base/errors.js'
import { requireSynchronous } from '../base/synchronous.js'
import { isMapping, isWholeNumber } from '../base/validation.js'
import type { Mode } from '../core/check.js'
import type { Subject } from '../core/subject.js'
import type { Plan } from '../policy/compile.js'
import type { CompiledRule } from '../policy/rule.js'
import type { Engine, Question } from './engine.js'

// From what a caller of the limiter passes to what the engine decides. On HTTP, http/http-limiter.ts does this.

const NO_ATTRIBUTES: Subject = {}

export function requireCost(cost: unknown, name = 'cost'): number {
  if (!isWholeNumber(cost)) throw invalid(name, cost, 'use a whole number from 0 to 10^12')
  return cost
}

export function requireSubject(subject: unknown): Subject | string {
  if (typeof subject === 'string' ? subject !== '' : isMapping(subject)) return subject as Subject | string
  throw invalid('the subject', subject, "pass a string, or attributes such as { user: 'alice' }")
}

/** Refuses what is not an object with only the `known` fields. */
export function requireOptions(options: unknown, known: readonly string[]): void {
  if (!isMapping(options)) throw invalid('the options', options, `pass an object, with ${known.join(' or ')}`)
  for (const key in options) {
    if (!known.includes(key))
      throw invalid(key, options[key], `there is no such option here; use ${known.join(' or ')}`)
  }
}

export function questionOf(engine: Engine, given: unknown, cost: unknown, mode: Mode): Question {
  const subject = requireSubject(given)
  const policy = engine.policy.current
  const plan = typeof subject === 'string' ? policy.base : policy.planFor(subject.endpoint)
  const plain = plan.plain && !policy.deny && !policy.exempt
  const attributes =
    plain && typeof subject === 'string' ? NO_ATTRIBUTES : attributesOf(engine, subject, plan)
  return {
    subject: typeof subject === 'string' ? subject : attributes,
    attributes,
    plan,
    cost: cost === undefined ? (typeof plan.cost === 'number' ? plan.cost : 1) : requireCost(cost),
    mode,
  }
}

/** A string stands for every attribute that a rule counts by. Outside HTTP, a rule's functions get the subject. */
export function attributesOf(
  engine: Engine,
  subject: Subject | string,
  { rules, plain }: Pick<Plan, 'rules' | 'plain'>,
): Subject {
  const isText = typeof subject === 'string'
  let attributes = isText
    ? Object.fromEntries(rules.flatMap(({ by }) => by.map((name) => [name, subject])))
    : subject
  if (plain || engine.context.supplied) return attributes
  for (const rule of rules) attributes = withReadings(engine, rule, attributes)
  return attributes
}

function withReadings(engine: Engine, rule: CompiledRule, subject: Subject): Subject {
  const missing = rule.readers.filter(([attribute]) => !(attribute in subject))
  if (missing.length === 0) return subject
  try {
    return {
      ...subject,
      ...Object.fromEntries(
        missing.map(([attribute, read]) => [
          attribute,
          requireSynchronous(read(subject as never), `a function of rule '${rule.name}'`) as Subject[string],
        ]),
      ),
    }
  } catch (error) {
    engine.rethrowUnlessDryRun(rule, error)
    return subject
  }
}
