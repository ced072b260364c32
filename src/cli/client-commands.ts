import ms from 'ms'
import { cleanAddress } from '../base/address.js'
import { toMs } from '../base/duration.js'
import { printable } from '../base/errors.js'
import { Log } from '../base/log.js'
import { PEEK } from '../core/check.js'
import { keyFromShown, shownKey } from '../core/client-key.js'
import { BLOCKED, LIMITED } from '../core/outcome.js'
import type { Store } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import { Events } from '../limiter/events.js'
import { Top } from '../limiter/monitoring/top.js'
import type { CompiledRule } from '../policy/rule.js'
import { explain } from '../stores/redis/causes.js'
import { RedisHistory } from '../stores/redis/history.js'
import { RedisStore } from '../stores/redis/redis-store.js'
import { asUsage, countOf, type Flags, UsageError } from './arguments.js'
import { knownRules } from './known-rules.js'
import { type Session, TIMEOUT_MS, withRedis } from './redis.js'
import { type Report, table } from './report.js'

/** One client under one rule. */
interface Target {
  readonly rule: CompiledRule
  readonly key: string
  readonly attributes: Subject
}

export function clientCommand(command: string, operands: readonly string[], flags: Flags): Promise<Report> {
  const durationMs = command === 'block' ? asUsage(() => toMs('--for', flags.for)) : 0
  const count = countOf(flags)
  return withRedis(flags, async (session) => {
    if (command === 'top') return top(session, flags.rule, count)
    const targets = targetsOf(await knownRules(session, flags.policy), operands, flags.rule)
    return command === 'inspect' ? inspect(session, targets) : change(session, targets, durationMs)
  })
}

async function top(
  { connection, prefix }: Session,
  rule: string | undefined,
  count: number,
): Promise<Report> {
  const entries = await new Top(Date.now, new RedisHistory(connection, prefix)).most(rule, count)
  const rows = entries.map((entry) => [entry.rejections, entry.rule, entry.key])
  const among = `${rule === undefined ? '' : `under a rule '${rule}' `}with the prefix '${prefix}'`
  const none = printable(`No recent rejections ${among}.`)
  return { data: entries, lines: rows.length > 0 ? table(['REJECTIONS', 'RULE', 'KEY'], rows) : [none] }
}

async function inspect(session: Session, targets: readonly Target[]): Promise<Report> {
  const checks = targets.map(({ rule, key, attributes }) => rule.checkKey(key, attributes))
  const outcomes = await askRedis(session, (store) =>
    checks.map(async (check) => check && (await store.decide([check], PEEK))[0]),
  )
  const data = targets.map((target, i) => {
    const outcome = outcomes[i]
    if (!outcome) return { ...nameOf(target), state: 'unlimited' }
    const { verdict, check, remaining, resetMs, waitMs } = outcome
    const state = verdict < LIMITED ? 'ok' : verdict === BLOCKED ? 'blocked' : 'limited'
    return {
      ...nameOf(target),
      state,
      limit: check.burst,
      remaining,
      resetMs,
      retryAfterMs: (state !== 'ok' && waitMs) || undefined,
    }
  })
  const rows = data.map((row) => {
    const numbers =
      'limit' in row
        ? [row.limit, row.remaining, ms(row.resetMs), row.retryAfterMs ? ms(row.retryAfterMs) : '']
        : ['', '', '', '']
    return [row.route ? `${row.rule} (${row.route})` : row.rule, row.key, row.state, ...numbers]
  })
  const unknown = new Set(
    targets.flatMap(({ rule, attributes }) =>
      (rule.options.overrides ?? []).flatMap(({ when }) =>
        Object.keys(when).filter((name) => !(name in attributes)),
      ),
    ),
  )
  return {
    data,
    lines: table(['RULE', 'KEY', 'STATE', 'LIMIT', 'LEFT', 'RESETS IN', 'RETRY IN'], rows),
    notes:
      unknown.size > 0
        ? [`Overrides may give other limits: add ${[...unknown].join('=… ')}=… to apply them.`]
        : [],
  }
}

/** Blocks for `durationMs`, or resets if that is 0. */
async function change(session: Session, targets: readonly Target[], durationMs: number): Promise<Report> {
  const names = new Set(targets.map(({ rule }) => rule.name))
  if (names.size > 1)
    throw new UsageError(`several rules apply: choose one of ${[...names].join(', ')} with --rule`)
  const checks = targets.flatMap(({ rule, key }) => rule.checkAll(key))
  await askRedis(session, (store) =>
    checks.map(async (check) =>
      store.adjust(durationMs > 0 ? { kind: 'block', check, durationMs } : { kind: 'reset', check }),
    ),
  )
  const { rule, key } = nameOf(targets[0]!)
  const done = durationMs > 0 ? `is blocked for ${ms(durationMs, { long: true })}` : 'is reset'
  return { data: targets.map(nameOf), lines: [printable(`${key} ${done} under ${rule}.`)] }
}

function nameOf({ rule, key }: Target): { rule: string; route?: string; key: string } {
  return {
    rule: rule.name,
    route: rule.origin.route || rule.origin.place || undefined,
    key: shownKey(rule.counter, key),
  }
}

/** Asks Redis itself: there is nothing to fall back on. */
async function askRedis<T extends { degraded: boolean } | undefined>(
  { connection, prefix }: Session,
  ask: (store: Store) => Promise<T>[],
): Promise<T[]> {
  const log = new Log({ warn() {}, info() {} })
  const events = new Events(log)
  let cause: Error | undefined
  events.on('degraded', (error) => {
    cause = error
  })
  const store = new RedisStore(connection, { prefix, timeoutMs: TIMEOUT_MS, log, events })
  const answers = await Promise.all(ask(store))
  await store.close()
  if (answers.some((answer) => answer?.degraded)) throw new Error(`Redis failed: ${explain(cause)}`)
  return answers
}

function targetsOf(
  known: readonly CompiledRule[],
  operands: readonly string[],
  name: string | undefined,
): Target[] {
  const rules = known.filter((rule) => name === undefined || rule.name === name)
  if (rules.length === 0) {
    const others =
      known.length > 0 ? `; known are ${[...new Set(known.map((rule) => rule.name))].join(', ')}` : ''
    const where =
      'rules come from the published policy, from --policy, and from servers that rejected someone lately'
    throw new Error(`no rule ${name === undefined ? '' : `'${name}' `}is known${others}: ${where}`)
  }
  const isKey = operands.length === 1 && !operands[0]!.includes('=')
  const attributes = isKey ? undefined : attributesIn(operands, known)
  const targets = rules.flatMap((rule) => {
    // A global rule is no one client's, so it has to be asked for by name.
    if (rule.by.length === 0)
      return name === undefined ? [] : [{ rule, key: rule.keyOf({})!, attributes: attributes ?? {} }]
    if (!attributes) return targetOfKey(rule, operands[0]!)
    return rule.by.every((by) => by in attributes) ? [{ rule, key: rule.keyOf(attributes)!, attributes }] : []
  })
  if (targets.length > 0) return targets
  const needs = new Set(rules.map((rule) => `${rule.name} counts by ${rule.by.join(' and ') || 'nothing'}`))
  throw new UsageError(`no rule counts by what was given: ${[...needs].join('; ')}`)
}

/** A key with escapes or markers is one that `top` printed, and stands as it is. Any other is a plain value. */
function targetOfKey(rule: CompiledRule, key: string): Target[] {
  if (key.split('|').length !== rule.by.length) return []
  if (/^~|[#|]|%[\da-f]{4}/.test(key)) return [{ rule, key: keyFromShown(key), attributes: {} }]
  if (rule.by[0] === 'ip' && !cleanAddress(key))
    return rule.options.by ? [] : [{ rule, key: rule.keyOf(key)!, attributes: {} }]
  const attributes = { [rule.by[0]!]: key }
  return [{ rule, key: rule.keyOf(attributes)!, attributes }]
}

function attributesIn(operands: readonly string[], rules: readonly CompiledRule[]): Subject {
  const names = [...new Set(rules.flatMap((rule) => rule.attributes))]
  const pairs = operands.map((operand) => {
    const [, name = '', value] = /^([^=]+)=(.+)$/s.exec(operand) ?? []
    if (name === 'ip' && !cleanAddress(value)) {
      throw new UsageError(
        `'${value}' is not one address; to shut out a range, add it to \`deny\` in the policy`,
      )
    }
    if (names.includes(name)) return [name, value]
    throw new UsageError(`'${operand}' is not attribute=value, with one of ${names.join(', ')}`)
  })
  return Object.fromEntries(pairs)
}
