import { clientOf } from '../base/address.js'
import { messageOf } from '../base/errors.js'
import { traitsOf } from '../core/algorithms/index.js'
import { RENEW_MS } from '../core/catalog.js'
import type { Check, Counter } from '../core/check.js'
import { keyPart } from '../core/client-key.js'
import { type Description, describe, idOfRule, roleOf } from '../limiter/monitoring/description.js'
import { placeText } from '../policy/afresh.js'
import { compileAlone } from '../policy/alone.js'
import type { RuleOptions } from '../policy/policy.js'
import type { CompiledRule } from '../policy/rule.js'
import { withPublished } from '../sources/format-1-policy.js'
import { withPolicyFile } from '../sources/from-file.js'
import { readPublished } from '../sources/published.js'
import { RedisCatalog } from '../stores/redis/catalog.js'
import type { Session } from './redis.js'

/** A rule that no server has announced for this long has no traffic. */
export const IDLE_MS = 2 * RENEW_MS

/** A rule as the command knows it: from a policy, or from the catalog in which servers describe theirs. */
export class KnownRule {
  readonly name: string
  /** With its route, if it has one. */
  readonly label: string
  readonly by: readonly string[]
  readonly counters: readonly Counter[]
  /** A rule of the same name has taken its place, but its counts may still be there. */
  replaced = false

  /** `idleMs` is how long ago a server last said that it uses the rule. */
  constructor(
    readonly description: Description,
    readonly source: 'policy' | 'code',
    readonly idleMs: number | undefined,
  ) {
    this.name = description.rule
    this.label = placeText(description)
    this.counters = description.counters.map((counter) => ({
      ...counter,
      traits: traitsOf(counter.algorithm),
    }))
    this.by = this.counter.by
  }

  get counter(): Counter {
    return this.counters[0]!
  }

  /** A value as it stands in a client key. */
  partOf(attribute: string, value: string): string {
    const { ipv6Prefix, ipv4Prefix } = this.description
    return keyPart(attribute === 'ip' ? clientOf(value, ipv6Prefix, ipv4Prefix) : value)
  }

  checkOf(counter: Counter, key: string, limit: number, burst: number, cost: number): Check {
    // A count that is running keeps its own end, and the command starts none, so any calendar will do.
    const calendar = counter.period && { endAfter: (now: number) => now + counter.windowMs }
    return { counter, key, limit, burst, cost, calendar }
  }

  checkAll(key: string): Check[] {
    return this.counters.map((counter) => this.checkOf(counter, key, 1, 1, 0))
  }
}

/** The rules of the policy file, or else of the published policy, and those of the catalog. Replaced ones come first. */
export async function knownRules(
  session: Session,
  file: string | undefined,
): Promise<{ known: KnownRule[]; notes: string[] }> {
  const [entries, { written, problem }] = await Promise.all([
    new RedisCatalog(session.connection, session.prefix).read(),
    policyRules(session, file),
  ])
  if (problem && entries.length === 0)
    throw new Error(`no rule is known, since no server has used one and ${problem}`)
  const inUse = new Map(
    entries.map(({ id, description, ageMs }) => [id, new KnownRule(JSON.parse(description), 'code', ageMs)]),
  )
  const [latest] = [...inUse.values()].sort((a, b) => a.idleMs! - b.idleMs!)
  const inPolicy = new Map(
    written.map((rule) => {
      const alone = describe(rule, 0)
      const used = inUse.get(idOfRule(alone))
      const description = withSettingsOf((used ?? latest)?.description ?? alone, alone, rule.options)
      return [idOfRule(alone), new KnownRule(description, 'policy', used?.idleMs)]
    }),
  )
  const inCode = [...inUse].flatMap(([id, rule]) => (inPolicy.has(id) ? [] : [rule]))
  inCode.sort((a, b) => a.label.localeCompare(b.label) || b.idleMs! - a.idleMs!)

  const rules = [...inPolicy.values(), ...inCode]
  const leastIdleMs = new Map<string, number>()
  for (const { description, source, idleMs } of rules) {
    const role = roleOf(description)
    leastIdleMs.set(
      role,
      Math.min(leastIdleMs.get(role) ?? Number.POSITIVE_INFINITY, source === 'policy' ? 0 : idleMs!),
    )
  }
  for (const rule of rules)
    rule.replaced =
      rule.source === 'code' && rule.idleMs! > leastIdleMs.get(roleOf(rule.description))! + IDLE_MS
  return {
    known: rules.sort((a, b) => Number(b.replaced) - Number(a.replaced)),
    notes: problem ? [`Only the rules that servers have used are known, since ${problem}`] : [],
  }
}

/** A policy does not say what the app reveals or what history it keeps, and may not say how it groups addresses. */
function withSettingsOf(
  { limiter, counters, historyMinutes }: Description,
  written: Description,
  options: RuleOptions,
): Description {
  return {
    ...written,
    limiter,
    historyMinutes,
    ipv4Prefix: options.ipv4Prefix ?? limiter.ipv4Prefix,
    ipv6Prefix: options.ipv6Prefix ?? limiter.ipv6Prefix,
    takesAnyText: written.takesAnyText && !limiter.readsAddresses,
    counters: written.counters.map((counter) => ({ ...counter, reveal: counters[0]!.reveal })),
  }
}

/** Servers ignore a bad published policy and go on limiting, so that is a `problem` and no error. */
async function policyRules(
  { connection, prefix }: Session,
  file: string | undefined,
): Promise<{ written: readonly CompiledRule[]; problem?: string }> {
  const rulesOf = (policy: unknown) => compileAlone(policy).rules
  if (file) return { written: withPolicyFile(file, rulesOf) }
  const published = await readPublished(connection, prefix)
  if (!published) return { written: [] }
  try {
    return { written: withPublished(published.document!, rulesOf) }
  } catch (error) {
    return {
      written: [],
      problem: `version ${published.version} of the published policy is bad: ${messageOf(error)}`,
    }
  }
}

export const namesOf = (rules: readonly KnownRule[]) => [...new Set(rules.map(({ name }) => name))]
