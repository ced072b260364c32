import { createInterface } from 'node:readline/promises'
import { printable } from '../base/errors.js'
import { shownKey } from '../core/client-key.js'
import type { Listed } from '../core/listing.js'
import {
  clientsOf,
  countedBy,
  everyoneUnder,
  idOfClient,
  resetEach,
  type Selection,
} from '../limiter/monitoring/clients.js'
import { entriesOf } from '../limiter/monitoring/description.js'
import { RedisCatalog } from '../stores/redis/catalog.js'
import { UsageError } from './arguments.js'
import type { Target } from './client.js'
import { type Context, chosenRules } from './context.js'
import { namesOf } from './known-rules.js'
import { countText, durationText, type Report } from './report.js'
import { countingInRedis } from './shared-store.js'

export async function reset(context: Context): Promise<Report> {
  const { checks, rules, data, partial } = oneClient(context, 'add --all to reset every key with this value')
  const answers = await context.store.reset(checks)
  const notes =
    partial.length > 0
      ? [`Keys with more parts are as they were (${countedBy(partial)}): add --all for those.`]
      : []
  if (!answers.some(({ changed }) => changed)) notes.unshift('It had no count and no lockout there.')
  return { data, lines: [printable(`${data[0]!.key} is reset under ${rules[0]!.name}.`)], notes }
}

export async function block(context: Context, durationMs: number): Promise<Report> {
  const { store, session } = context
  const { checks, rules, data } = oneClient(context, 'give each of these')
  await Promise.all(checks.map((check) => store.adjust({ kind: 'block', check, durationMs })))
  await new RedisCatalog(session.connection, session.prefix).extend(
    entriesOf(
      rules.map(({ description }) => description),
      durationMs,
    ),
  )
  return {
    data,
    lines: [printable(`${data[0]!.key} is blocked for ${durationText(durationMs)} under ${rules[0]!.name}.`)],
    notes: rules.every(({ counter }) => counter.dryRun)
      ? ['That rule is a dry run, so the client is still let through.']
      : [],
  }
}

/** The checks of the client's whole keys, under rules of one name. `fix` is for a client of whom only part of a key was given. */
function oneClient(context: Context, fix: string) {
  const { operands, flags, names } = context
  const named = countingInRedis(chosenRules(context))
  const all = names.targetsOf(operands, named, flags.rule !== undefined)
  const targets = all.filter((target): target is Target & { key: string } => target.key !== undefined)
  const partial = all.filter(({ key }) => key === undefined).map(({ rule }) => rule)
  if (targets.length === 0) throw new UsageError(`${countedBy(partial)}: ${fix}`)
  const rules = targets.map(({ rule }) => rule)
  if (namesOf(rules).length > 1) {
    throw new UsageError(`several rules apply: choose one of ${namesOf(rules).join(', ')} with --rule`)
  }
  const data = targets.map(({ rule, key }) => ({
    rule: rule.name,
    route: rule.description.route || undefined,
    key: names.textOf(shownKey(rule.counter, key)),
  }))
  const checks = targets.flatMap(({ rule, key }) => rule.checkAll(key))
  return { checks, rules, data, partial }
}

/** Up to so many clients are kept from the search that counts them. For more, Redis is searched again. */
const MAX_KEPT = 100_000

export async function resetAll(context: Context, maxKept = MAX_KEPT): Promise<Report> {
  const { store, flags } = context
  const targets = targetsOfAll(context)
  const kept = new Map<string, Listed & { selection: Selection }>()
  const byRule = new Map<string, number>()
  let hasAll = true
  for await (const some of clientsOf(store.listing, targets)) {
    for (const client of some) {
      const id = idOfClient(client)
      if (kept.has(id)) continue
      if (kept.size < maxKept) kept.set(id, client)
      else hasAll = false
      byRule.set(client.counter.rule, (byRule.get(client.counter.rule) ?? 0) + 1)
    }
  }
  if (kept.size === 0) return { data: { count: 0 }, lines: ['Nothing matches, so nothing was reset.'] }

  // A client who was not kept is counted twice if they have both a count and a lockout.
  const about = hasAll ? '' : 'about '
  const counts = [...byRule].map(([rule, count]) => `${about}${countText(count, 'key')} under ${rule}`)
  process.stderr.write(`${printable(`This will reset ${counts.join(', ')}.`)}\n`)
  if (!flags.yes && process.stdin.isTTY && !(await isConfirmed())) throw new Error('nothing was reset')
  let count = 0
  for await (const some of hasAll ? [[...kept.values()]] : clientsOf(store.listing, targets)) {
    count += await resetEach(some, store.reset)
  }
  return { data: { count }, lines: [`Reset ${countText(count, 'key')}.`] }
}

function targetsOfAll(context: Context): Selection[] {
  const { operands, names } = context
  const rules = countingInRedis(chosenRules(context))
  if (operands.length === 0) return rules.map(everyoneUnder)
  // `user=alice tenant=acme` must not clear the count of the whole tenant.
  const countsByAll = ({ rule, attributes }: Target) =>
    Object.keys(attributes).every((name) => rule.by.includes(name))
  const targets = names.targetsOf(operands, rules, false).filter(countsByAll)
  if (targets.length > 0) return targets
  throw new UsageError(`no rule counts by all that was given: ${countedBy(rules)}`)
}

async function isConfirmed(): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr })
  const ended = new Promise<string>((resolve) => terminal.once('close', () => resolve('')))
  try {
    return /^y(es)?$/i.test(
      (await Promise.race([terminal.question('Go on? [y/N] ').catch(() => ''), ended])).trim(),
    )
  } finally {
    terminal.close()
  }
}
