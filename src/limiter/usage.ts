import { MAX_NUMBER } from '../base/validation.js'
import { PEEK } from '../core/check.js'
import { BLOCKED } from '../core/outcome.js'
import type { Store } from '../core/store.js'
import { copyOf, type Subject } from '../core/subject.js'
import type { CompiledPolicy } from '../policy/compile.js'
import type { CompiledRule, Lookup } from '../policy/rule.js'
import type { Engine } from './engine.js'
import { callFor, standingFor } from './question.js'
import { endpointOf, noSuchRule } from './targets.js'

/** How much a caller has used under one rule. */
export interface Usage {
  rule: string
  /** Above `limit` after debt. */
  used: number
  /** Absent for an unlimited or exempt caller, and when it depends on something that the subject leaves out. */
  limit?: number
  remaining?: number
  /** Absent when nothing is counted yet, and the subject leaves out the anchor or the zone. */
  resetMs?: number
  /** Only in a lockout: the time until it ends. */
  blockedMs?: number
  /** Only for a rule in a dry run, whose limit holds nobody back. */
  dryRun?: true
}

/** One rule of each name: as it is on the subject's endpoint, or else for the whole app, or else on some route. */
export function rulesForUsage(
  policy: CompiledPolicy,
  endpoint: unknown,
  name: string | undefined,
): CompiledRule[] {
  const byName = new Map<string, CompiledRule>()
  for (const rule of policy.rules) if (!byName.has(rule.name)) byName.set(rule.name, rule)
  for (const rule of policy.planFor(endpoint).rules) byName.set(rule.name, rule)
  if (name === undefined) return [...byName.values()]
  if (byName.has(name)) return [byName.get(name)!]
  throw noSuchRule(name, policy.rules)
}

export async function usageOf(
  engine: Engine,
  subject: Subject | string,
  name: string | undefined,
): Promise<Usage[]> {
  engine.requireOpen()
  if (engine.policy.unknown)
    throw new Error('headgate: usage cannot be read, because no policy has been loaded')
  const { exempt } = engine.policy.current
  const lookups = rulesForUsage(engine.policy.current, endpointOf(subject), name).flatMap((rule) => {
    const attributes = attributesWithoutGuessing(engine, subject, rule)
    if (name === undefined && !rule.concerns(attributes)) return []
    const key = rule.keyOf(typeof subject === 'string' ? subject : attributes)
    return key === undefined ? [] : [rule.lookUp(key, attributes, exempt?.matches(attributes) ?? false)]
  })
  return Promise.all(lookups.map((lookup) => readUsage(engine.stores.any, lookup)))
}

/** Leaves out the result of any function that reads an attribute which the subject lacks. */
function attributesWithoutGuessing(engine: Engine, subject: Subject | string, rule: CompiledRule): Subject {
  const given = typeof subject === 'string' ? standingFor(rule.by, subject) : subject
  if (engine.context.supplied) return given
  const attributes: Record<string, unknown> = copyOf(given)
  for (const { attribute, read, isNeeded } of rule.needsForUsage) {
    if (!read || attribute in attributes || isNeeded?.(attributes as Subject) === false) continue
    let lacksOne = false
    const watched = new Proxy(given, {
      get(target, key) {
        lacksOne ||= !(key in target)
        return Reflect.get(target, key)
      },
    })
    try {
      const value = callFor(rule, read, watched)
      // A `by` function may well fall back from one attribute to another.
      if (!lacksOne || attribute === rule.by[0]) attributes[attribute] = value
    } catch (error) {
      if (!lacksOne) throw error
    }
  }
  return attributes as Subject
}

/** Rejects if Redis is down. */
async function readUsage(store: Store, { check, limit, knowsPeriod }: Lookup): Promise<Usage> {
  // A cost that can never fit shows the count whatever the lock says, and endless room shows the lock alone.
  const [[count], [lock]] = await Promise.all([
    store.decide([{ ...check, cost: check.burst + 2 }], PEEK),
    store.decide([{ ...check, limit: MAX_NUMBER, burst: MAX_NUMBER, cost: 0 }], PEEK),
  ])
  if (count!.degraded || lock!.degraded)
    throw new Error('headgate: usage cannot be read, because Redis is down')
  const { used, remaining, resetMs } = count!
  return {
    rule: check.counter.rule,
    used,
    ...(typeof limit === 'number' && { limit: count!.check.burst, remaining }),
    ...((used > 0 || knowsPeriod) && { resetMs }),
    ...(lock!.verdict === BLOCKED && limit !== 'unlimited' && { blockedMs: lock!.waitMs }),
    ...(check.counter.dryRun && { dryRun: true }),
  }
}
