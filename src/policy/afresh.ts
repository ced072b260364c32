import type { CompiledPolicy } from './compile.js'

export interface RulePlace {
  readonly rule: string
  /** Empty for the whole app. */
  readonly route: string
}

const MAX_NAMED = 10

export const placeText = ({ rule, route }: RulePlace) => (route ? `${rule} (${route})` : rule)

/**
 * The rules of `next` under which some clients start from zero, since they have a counter that `previous` lacks.
 * A new name is one of them only if another name has gone, as when a rule is renamed.
 */
export function startingAfresh(previous: CompiledPolicy, next: CompiledPolicy): RulePlace[] {
  const before = previous.rules
  const after = next.rules
  const known = new Set(before.flatMap(({ counters }) => counters.map(({ identity }) => identity)))
  const oldNames = new Set(before.map(({ name }) => name))
  const newNames = new Set(after.map(({ name }) => name))
  const hasLostName = before.some(({ name, origin }) => origin.settings === undefined && !newNames.has(name))
  return after
    .filter(({ name }) => hasLostName || oldNames.has(name))
    .filter(({ counters }) => counters.some(({ identity }) => !known.has(identity)))
    .map(({ origin }) => ({ rule: origin.name, route: origin.route }))
}

export function afreshMessage(rules: readonly RulePlace[]): string {
  const names = [...new Set(rules.map(placeText))]
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : ''
  return `counts start afresh under ${names.slice(0, MAX_NAMED).join(', ')}${more}: they are kept only while a rule's name, window, algorithm and \`by\` stay the same`
}
