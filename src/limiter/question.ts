import { invalid } from '../base/errors.js'
import { isThenable, requireSynchronous } from '../base/synchronous.js'
import { isMapping } from '../base/validation.js'
import type { Mode } from '../core/check.js'
import { copyOf, type Subject } from '../core/subject.js'
import type { Plan } from '../policy/compile.js'
import { type Cost, requireCost } from '../policy/cost.js'
import type { Need } from '../policy/per-caller.js'
import type { CompiledRule } from '../policy/rule.js'
import { type Engine, Question } from './engine.js'

// From what a caller of the limiter passes to what the engine decides. On HTTP, http/http-limiter.ts does this.

const NO_ATTRIBUTES: Subject = {}
const ALL_NEEDS = ({ needs }: CompiledRule) => needs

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
  const { base } = engine.policy.current
  // A string needs no reading under a plain plan.
  // Kept small, this function is inlined, which saves 20 ns in process.
  return typeof given === 'string' && given !== '' && cost === undefined && base.plain
    ? new Question(given, NO_ATTRIBUTES, base, 1, mode)
    : readQuestion(engine, requireSubject(given), cost, mode)
}

function readQuestion(engine: Engine, subject: Subject | string, cost: unknown, mode: Mode): Question {
  const policy = engine.policy.current
  const plan = typeof subject === 'string' ? policy.base : policy.planFor(subject.endpoint)
  let attributes =
    typeof subject !== 'string' ? subject : plan.plain ? NO_ATTRIBUTES : standingFor(plan.by, subject)
  if (plan.hasFunctions && !policy.deniesOrExempts(attributes)) {
    attributes = attributesOf(engine, attributes, plan.rules, ALL_NEEDS)
  }
  const charged = cost === undefined ? routeCostOf(plan) : requireCost(cost, engine.policy.units)
  return new Question(subject, attributes, plan, charged, mode)
}

/** The subject, with what the rule's key is made of. */
export const keyAttributesOf = (engine: Engine, subject: Subject, rule: CompiledRule) =>
  attributesOf(engine, subject, [rule], ({ keyNeeds }) => keyNeeds)

/** Outside HTTP, a rule's functions get the subject. */
function attributesOf(
  engine: Engine,
  given: Subject,
  rules: readonly CompiledRule[],
  needsOf: (rule: CompiledRule) => readonly Need[],
): Subject {
  if (engine.context.supplied) return given
  let attributes: Record<string, unknown> = given
  for (const rule of rules) {
    try {
      for (const { attribute, read, isNeeded } of needsOf(rule)) {
        if (!read || attribute in attributes || isNeeded?.(attributes as Subject) === false) continue
        // The subject is the caller's own object, and goes back in the decision.
        if (attributes === given) attributes = copyOf(given)
        attributes[attribute] = callFor(rule, read, given)
      }
    } catch (error) {
      engine.rethrowUnlessDryRun(rule, error)
    }
  }
  return attributes as Subject
}

/** A string stands for every attribute that a rule counts by. */
export function standingFor(names: readonly string[], subject: string): Subject {
  const attributes: Record<string, string> = {}
  for (const name of names) attributes[name] = subject
  return attributes
}

export function callFor(rule: CompiledRule, read: (subject: never) => unknown, subject: Subject): unknown {
  const value = read(subject as never)
  // The place is put into words only for an error.
  return isThenable(value) ? requireSynchronous(value, `a function of rule '${rule.name}'`) : value
}

/** What a route costs where there is no request for a function to read. */
export const routeCostOf = ({ cost }: Plan): Cost =>
  cost === undefined || typeof cost === 'function' ? 1 : cost
