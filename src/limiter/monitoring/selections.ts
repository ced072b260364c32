import { invalid } from '../../base/errors.js'
import { isMapping } from '../../base/validation.js'
import { type Subject, textOf } from '../../core/subject.js'
import type { CompiledRule } from '../../policy/rule.js'
import type { Engine } from '../engine.js'
import { keyAttributesOf } from '../question.js'
import { countedBy, havingParts, havingSomePart, type Selection } from './clients.js'

// Which clients the arguments of `rejections` and `resetAll` mean.

type RuleSelection = Selection & { readonly rule: CompiledRule }

/** The clients of a rule who have the subject's values, whatever they have for the rest of `by`. */
function selectionOf(rule: CompiledRule, subject: Subject): RuleSelection {
  const isGiven = (attribute: string) => textOf(subject[attribute], attribute) !== undefined
  const filled = Object.fromEntries(
    rule.by.map((attribute) => [attribute, isGiven(attribute) ? subject[attribute] : '-']),
  )
  const parts = rule.keyOf(filled)!.split('|')
  return {
    rule,
    matches: havingParts(
      rule.by,
      rule.by.map((attribute, i) => (isGiven(attribute) ? parts[i] : undefined)),
    ),
  }
}

/** A mistake here would reset more than was meant, so nothing is left to a default. */
export function selectionsWhere(rules: readonly CompiledRule[], where: Subject | undefined): Selection[] {
  const attributes = isMapping(where) ? Object.keys(where) : []
  if (attributes.length === 0)
    throw invalid('where', where, "name a value, as in { account: 'bob' }, or leave `where` out")
  const empty = attributes.find((attribute) => textOf(where![attribute], attribute) === undefined)
  if (empty) throw invalid(`where.${empty}`, where![empty], 'give the value whose counts are to be reset')
  const fitting = rules.filter(({ by }) => attributes.every((attribute) => by.includes(attribute)))
  if (fitting.length > 0) return fitting.map((rule) => selectionOf(rule, where!))
  throw invalid('where', where, `no rule counts by ${attributes.join(' and ')}: ${countedBy(rules)}`)
}

/** Under each rule that counts by something that the subject has. */
export function selectionsFor(
  engine: Engine,
  rules: readonly CompiledRule[],
  subject: Subject | string,
): RuleSelection[] {
  const errors: unknown[] = []
  const selections = rules.flatMap((rule) => {
    try {
      return selectionUnder(engine, rule, subject) ?? []
    } catch (error) {
      // Nothing says which attributes a function reads, so its failure means that the subject lacks them.
      if (typeof rule.options.by !== 'function') throw error
      errors.push(error)
      return []
    }
  })
  if (selections.length > 0) return selections
  if (errors.length > 0) throw errors[0]
  throw invalid('the subject', subject, `no rule counts by any of its attributes: ${countedBy(rules)}`)
}

function selectionUnder(
  engine: Engine,
  rule: CompiledRule,
  subject: Subject | string,
): RuleSelection | undefined {
  if (rule.by.length === 0) return
  if (typeof subject === 'string')
    return { rule, matches: havingSomePart(rule.by, rule.keyOf(subject)!.split('|')) }
  const attributes = keyAttributesOf(engine, subject, rule)
  if (rule.by.some((name) => textOf(attributes[name], name) !== undefined))
    return selectionOf(rule, attributes)
  // Such a caller is counted by address.
  const key = textOf(attributes.ip, 'ip') && rule.keyOf(attributes)
  return key ? { rule, matches: havingParts(rule.by, key.split('|')) } : undefined
}
