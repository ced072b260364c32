import { cleanAddress } from '../base/address.js'
import { printable } from '../base/errors.js'
import { escapeUnit, keyPart, MASKED, standIn, valueOfPart } from '../core/client-key.js'
import { BUILT_IN } from '../core/subject.js'
import { countedBy, havingParts, havingSomePart, type Selection } from '../limiter/monitoring/clients.js'
import { UsageError } from './arguments.js'
import type { KnownRule } from './known-rules.js'

/** The clients of one rule whom a `<client>` means. */
export interface Target extends Selection {
  readonly rule: KnownRule
  /** Undefined when only some of the key was given, so that the clients have to be searched for. */
  readonly key: string | undefined
  /** What is known of the caller. An empty value says that the caller lacks the attribute. */
  readonly attributes: Readonly<Record<string, string>>
}

/** Reads a `<client>` from the command line, and writes keys so that they can be given there. */
export class ClientNames {
  readonly #attributes: ReadonlySet<string>

  constructor(known: readonly KnownRule[]) {
    this.#attributes = new Set([
      ...known.flatMap(({ name, by, description }) => [
        ...by,
        // What a rule's own function gives, such as its limit, is nothing that a user could name.
        ...description.attributes.filter((attribute) => !attribute.startsWith(`${name}:`)),
      ]),
      ...BUILT_IN,
    ])
  }

  /** Escapes whatever could not be seen, or would be taken for an option or an attribute. */
  readonly textOf = (key: string): string => {
    const escaped = (char: string) => char.replace(/[\s\S]/g, escapeUnit)
    const text = key.replace(/^[- ]| $|[^ -~]/gu, (char) =>
      char > '~' && printable(char) === char ? char : escaped(char),
    )
    return this.#isAttribute(text) ? text.replace('=', escaped) : text
  }

  /** One for each of the rules that count by something that was given. */
  targetsOf(operands: readonly string[], rules: readonly KnownRule[], isNamed: boolean): Target[] {
    const isKey = operands.length === 1 && !this.#isAttribute(operands[0]!)
    const attributes = isKey ? {} : this.#attributesIn(operands)
    const under = (anyText: boolean) =>
      rules.flatMap((rule): Target[] => {
        if (rule.by.length > 0)
          return isKey ? byKey(rule, operands[0]!, anyText) : byAttributes(rule, attributes)
        // A global rule is no one client's, so it has to be asked for.
        return isNamed || operands[0] === 'global'
          ? [{ rule, key: 'global', attributes, matches: () => true }]
          : []
      })
    const targets = under(false)
    if (targets.length === 0) targets.push(...under(true))
    if (targets.length > 0) return targets
    throw new UsageError(`no rule counts by what was given: ${countedBy(rules)}`)
  }

  /** A mistyped attribute cannot be told from a key that holds `=`, so the user is told how it was taken. */
  notesOn([operand = '', ...others]: readonly string[]): string[] {
    if (others.length > 0 || this.#isAttribute(operand) || !/^\w+=[^=]/.test(operand)) return []
    return [`'${operand}' was taken as a key, since the attributes are ${[...this.#attributes].join(', ')}.`]
  }

  #isAttribute(operand: string): boolean {
    return operand.includes('=') && this.#attributes.has(operand.slice(0, operand.indexOf('=')))
  }

  #attributesIn(operands: readonly string[]): Record<string, string> {
    const pairs = operands.map((operand) => {
      if (!this.#isAttribute(operand)) {
        throw new UsageError(
          `'${operand}' is not attribute=value, with one of ${[...this.#attributes].join(', ')}`,
        )
      }
      const [, name, value] = /^([^=]*)=(.*)$/s.exec(operand)!
      if (name === 'ip' && !cleanAddress(value)) {
        throw new UsageError(
          `'${value}' is not one address; to shut out a range, add it to \`deny\` in the policy`,
        )
      }
      return [name, name === 'ip' ? cleanAddress(value) : value]
    })
    if (new Set(pairs.map(([name]) => name)).size < pairs.length)
      throw new UsageError('give each attribute once')
    return Object.fromEntries(pairs)
  }
}

function byAttributes(rule: KnownRule, attributes: Record<string, string>): Target[] {
  const parts = rule.by.map((name) => {
    const value = attributes[name]
    if (value) return MASKED.exec(value)?.[0] ?? rule.partOf(name, value)
    if (value === undefined) return undefined
    if (attributes.ip) return standIn(rule.partOf('ip', attributes.ip))
    throw new UsageError(
      `${rule.name} counts callers without ${name} by address: give ${name} a value, or add ip=…`,
    )
  })
  return parts.some((part) => part !== undefined) ? [targetOf(rule, parts, attributes)] : []
}

/** With `anyText`, what is no address may still be the value of `ip`. */
function byKey(rule: KnownRule, text: string, anyText: boolean): Target[] {
  const { by, description } = rule
  const written = text.split('|')
  const values = written.map(valueOfPart)
  const partAt = (i: number, attribute: string) => {
    const masked = MASKED.exec(written[i]!)?.[0]
    if (masked) return masked
    if (written[i]![0] === '~') return standIn(values[i]!.slice(1))
    return description.takesAnyText ? keyPart(values[i]!) : rule.partOf(attribute, values[i]!)
  }

  if (written.length === by.length) {
    if (by.length === 1 && by[0] === 'ip' && !anyText && !description.takesAnyText && !cleanAddress(text))
      return []
    const known = by.flatMap((name, i) => {
      if (MASKED.test(written[i]!)) return []
      return [[name, written[i]![0] === '~' ? '' : values[i]!]]
    })
    return [
      targetOf(
        rule,
        by.map((name, i) => partAt(i, name)),
        Object.fromEntries(known),
      ),
    ]
  }
  if (written.length > 1) return []
  // One value, for a rule that counts by several: it may be any of them.
  const parts = by.map((name) => partAt(0, name))
  return [{ rule, key: undefined, attributes: {}, matches: havingSomePart(by, parts) }]
}

function targetOf(
  rule: KnownRule,
  parts: readonly (string | undefined)[],
  attributes: Target['attributes'],
): Target {
  const key = parts.includes(undefined) ? undefined : parts.join('|')
  return { rule, key, attributes, matches: havingParts(rule.by, parts) }
}
