import { MINUTE_MS } from '../base/duration.js'
import { printable } from '../base/errors.js'
import { usesRedis } from '../core/check.js'
import { countedBy, everyoneUnder, lockouts } from '../limiter/monitoring/clients.js'
import { DEFAULT_MINUTES, minutesFor, Past } from '../limiter/monitoring/past.js'
import { RedisCatalog } from '../stores/redis/catalog.js'
import { RedisHistory } from '../stores/redis/history.js'
import { type Context, chosenRules } from './context.js'
import { type KnownRule, namesOf } from './known-rules.js'
import { durationText, type Report, ruleText, table, timeText } from './report.js'
import { explained } from './rules.js'
import { countingInRedis } from './shared-store.js'

export async function top(context: Context, count: number, sinceMs: number | undefined): Promise<Report> {
  const { flags, known, names, session } = context
  const past = pastOf(context, sinceMs === undefined ? DEFAULT_MINUTES : minutesFor(sinceMs))
  const rules = flags.rule === undefined ? known : known.filter(({ name }) => name === flags.rule)
  const entries = await past.top(flags.rule === undefined ? namesOf(rules) : [flags.rule], count)
  const data = entries.map((entry) => ({ ...entry, key: names.textOf(entry.key) }))
  const rows = data.map((entry) => [entry.rejections, ruleText(entry), entry.key])
  const among = `${flags.rule === undefined ? '' : `under a rule '${flags.rule}' `}with the prefix '${session.prefix}'`
  return {
    data,
    lines:
      rows.length > 0
        ? table(['REJECTIONS', 'RULE', 'KEY'], rows)
        : [printable(`No recent rejections ${among}.`)],
    notes: gapsIn(past, rules, sinceMs),
  }
}

export async function history(context: Context, sinceMs: number | undefined): Promise<Report> {
  const { operands, flags, names } = context
  const named = chosenRules(context)
  const targets = names.targetsOf(operands, named, flags.rule !== undefined)
  const rules = targets.map(({ rule }) => rule)
  const past = pastOf(context, sinceMs === undefined ? keptMinutesOf(rules) : minutesFor(sinceMs))
  const ruleNames = namesOf(rules)
  const entries = await past.rejections(targets)
  const data = entries.map((entry) => ({ ...entry, key: names.textOf(entry.key) }))
  const rows = data.map((entry) => [
    timeText(entry.at).slice(0, -3),
    entry.rejections,
    ruleText(entry),
    entry.key,
  ])
  const involved = rules.filter(({ name, replaced }) => !replaced && data.some(({ rule }) => rule === name))
  const unfit = named.filter(({ name }) => !ruleNames.includes(name))
  const span = durationText(Math.min(sinceMs ?? Number.POSITIVE_INFINITY, spanMsOf(rules)))
  return {
    data,
    lines:
      rows.length > 0
        ? [
            ...table(['MINUTE (UTC)', 'REJECTIONS', 'RULE', 'KEY'], rows),
            '',
            ...involved.slice(0, 20).map(explained),
          ]
        : [`No rejections of this client in the last ${span}.`],
    notes: [
      ...gapsIn(past, rules, sinceMs),
      ...(unfit.length > 0
        ? [`Not shown, though they may have rejected this client too: ${countedBy(unfit)}.`]
        : []),
    ],
  }
}

export async function blocked(context: Context): Promise<Report> {
  const { store, names } = context
  const named = chosenRules(context)
  const selections = countingInRedis(named).map(everyoneUnder)
  const data = (await lockouts([[store.listing, selections]])).map((entry) => ({
    ...entry,
    key: names.textOf(entry.key),
  }))
  const rows = data.map((entry) => [ruleText(entry), entry.key, durationText(entry.blockedMs)])
  const local = namesOf(named.filter(({ counter }) => !usesRedis(counter)))
  return {
    data,
    lines: rows.length > 0 ? table(['RULE', 'KEY', 'ENDS IN'], rows) : ['Nobody is locked out.'],
    notes:
      local.length > 0 ? [`Not shown, since each process keeps its own lockouts: ${local.join(', ')}.`] : [],
  }
}

function pastOf({ session: { connection, prefix } }: Context, minutes: number): Past {
  return new Past(
    new RedisHistory(connection, prefix, new RedisCatalog(connection, prefix)),
    Date.now(),
    minutes,
  )
}

const keptMinutesOf = (rules: readonly KnownRule[]) =>
  rules.reduce((most, { description }) => Math.max(most, description.historyMinutes), DEFAULT_MINUTES)

/** A `history` is kept for one minute more than it says, so that its first minute is whole. */
const spanMsOf = (rules: readonly KnownRule[]) =>
  Math.max(keptMinutesOf(rules) - 1, DEFAULT_MINUTES) * MINUTE_MS

/** Why an answer may lack rejections that happened. */
function gapsIn({ incomplete }: Past, rules: readonly KnownRule[], sinceMs = 0): string[] {
  const flood = `So many clients were rejected that the least rejected are missing from ${incomplete.size} of these minutes.`
  const short = `The servers keep rejections for only ${durationText(spanMsOf(rules))}: raise the limiter's \`history\`.`
  return [
    ...(incomplete.size > 0 ? [flood] : []),
    ...(rules.length > 0 && sinceMs > spanMsOf(rules) ? [short] : []),
  ]
}
