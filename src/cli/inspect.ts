import { MAX_NUMBER } from '../base/validation.js'
import { type Counter, PEEK, standInLimitOf } from '../core/check.js'
import { isPlainPart, keyFromShown, shownKey } from '../core/client-key.js'
import { BLOCKED, LIMITED } from '../core/outcome.js'
import { clientsOf, countedBy, idOfClient } from '../limiter/monitoring/clients.js'
import { placeText } from '../policy/afresh.js'
import type { Target } from './client.js'
import { type Context, chosenRules } from './context.js'
import { type KnownRule, namesOf } from './known-rules.js'
import { type Quota, quotaOf, windowOfCounter } from './quota.js'
import { durationText, numberText, type Report, table } from './report.js'
import { countingInRedis, type SharedStore } from './shared-store.js'

/** One client under one rule. */
interface Client extends Target {
  readonly key: string
  readonly shownKey: string
}

interface ClientWithQuota extends Client {
  readonly quota: Quota | undefined
}

interface Row {
  rule: string
  route: string | undefined
  key: string
  /** `unknown` is for a client who is not locked out, and whose limit is not known. */
  state: 'ok' | 'limited' | 'blocked' | 'unlimited' | 'unknown'
  window?: string
  used?: number
  limit?: number
  remaining?: number
  resetMs?: number
  retryAfterMs?: number
  dryRun?: true
  /** The limit is that of a caller who lacks these attributes, which were not given. */
  assumesNo?: readonly string[]
}

/** Of the clients that a search finds, this many are shown, those who are locked out first. */
const MAX_FOUND = 200

export async function inspect(context: Context): Promise<Report> {
  const { operands, flags, store, names } = context
  const named = chosenRules(context).filter(({ replaced }) => !replaced)
  const targets = names.targetsOf(operands, countingInRedis(named), flags.rule !== undefined)
  const { found, more } = await search(
    store,
    targets.filter(({ key }) => key === undefined),
  )
  const whole = targets.flatMap(({ key, ...target }) =>
    key === undefined ? [] : [{ ...target, key, shownKey: shownKey(target.rule.counter, key) }],
  )
  const clients = [...whole, ...found].map((client) => ({ ...client, quota: quotaOf(client) }))
  const asked = clients.map((client) => rowsOf(store, client, names.textOf(client.shownKey)))
  const rows = (await Promise.all(asked)).flat()

  const lines = rows.map(
    ({ rule, route, key, state, dryRun, assumesNo, limit, remaining, used, window, ...times }) => [
      placeText({ rule, route: route ?? '' }),
      key,
      `${state}${assumesNo && state !== 'blocked' ? ` (if no ${assumesNo.join(' or ')})` : ''}${dryRun ? ' (dry run)' : ''}`,
      limit ?? (state === 'unlimited' ? '' : 'unknown'),
      remaining ?? '',
      used ?? '',
      window ?? '',
      ...[times.resetMs, times.retryAfterMs].map((ms) => (ms ? durationText(ms) : '')),
    ],
  )
  const head = ['RULE', 'KEY', 'STATE', 'LIMIT', 'LEFT', 'USED', 'WINDOW', 'RESETS IN', 'RETRY IN']
  return {
    data: rows,
    lines: rows.length > 0 ? table(head, lines) : ['Nothing is counted for this client.'],
    notes: [
      ...(more > 0 ? [`${numberText(more)} more match: give more of the key to see them.`] : []),
      ...unknownLimits(clients),
      ...leftOut(named, targets, clients),
    ],
  }
}

async function search(
  store: SharedStore,
  targets: readonly Target[],
): Promise<{ found: Client[]; more: number }> {
  const found = new Map<string, Client & { blockedMs: number }>()
  for await (const some of clientsOf(store.listing, targets)) {
    for (const listed of some) {
      const id = idOfClient(listed)
      const { selection, key, shownKey, blockedMs } = listed
      // Only a lock holds the key as it may be shown.
      if (found.has(id) && blockedMs === 0 && shownKey === key) continue
      const fromKey = key
        .split('|')
        .flatMap((part, i) => (isPlainPart(part) ? [[selection.rule.by[i], part]] : []))
      const attributes = { ...Object.fromEntries(fromKey), ...selection.attributes }
      found.set(id, { ...selection, attributes, key: keyFromShown(key), shownKey, blockedMs })
    }
  }
  const sorted = [...found.values()].sort((a, b) => b.blockedMs - a.blockedMs || a.key.localeCompare(b.key))
  return { found: sorted.slice(0, MAX_FOUND), more: Math.max(0, sorted.length - MAX_FOUND) }
}

async function rowsOf(store: SharedStore, client: ClientWithQuota, key: string): Promise<Row[]> {
  const { rule, quota } = client
  const { cost, route } = rule.description
  const name = { rule: rule.name, route: route || undefined, key }

  async function rowOf(counter: Counter, limit: number, burst: number, isKnown: boolean): Promise<Row> {
    const outcome = await store.decide(rule.checkOf(counter, client.key, limit, burst, cost), PEEK)
    const { verdict, used, remaining, resetMs, waitMs } = outcome
    const window = windowOfCounter(counter)
    const state =
      verdict === BLOCKED ? 'blocked' : !isKnown ? 'unknown' : verdict >= LIMITED ? 'limited' : 'ok'
    const knowsReset = isKnown ? used > 0 || !counter.period : used > 0 && counter.traits.family !== 'bucket'
    return {
      ...name,
      state,
      window: typeof window === 'number' ? durationText(window) : window,
      used,
      ...(isKnown && { limit: burst, remaining }),
      ...(knowsReset && { resetMs }),
      ...((state === 'blocked' || state === 'limited') && waitMs > 0 && { retryAfterMs: waitMs }),
      ...(counter.dryRun && { dryRun: true }),
    }
  }

  if (quota) {
    const { limit, burst, counter, assumesNo } = quota
    const row: Row =
      limit === 'unlimited'
        ? { ...name, state: 'unlimited', ...(counter.dryRun && { dryRun: true }) }
        : await rowOf(counter, limit, limit && (burst ?? limit), true)
    return [assumesNo.length > 0 ? { ...row, assumesNo } : row]
  }
  const rows = await Promise.all(
    rule.counters.map((counter) => rowOf(counter, standInLimitOf(counter), MAX_NUMBER, false)),
  )
  const used = rows.filter((row) => row.used! > 0)
  return used.length > 0 ? used : rows.slice(0, 1)
}

function unknownLimits(clients: readonly ClientWithQuota[]): string[] {
  const notes = clients.flatMap(({ rule, quota }) => {
    if (quota) {
      const missing = quota.assumesNo.map((name) => `${name}=…`).join(' ')
      return missing ? `Overrides may give other limits: give ${missing} in full to apply them.` : []
    }
    const start = `The limit of ${rule.name} is unknown`
    const { overrides, limitFrom } = rule.description
    if (!overrides)
      return `${start}: it has more overrides than servers describe, so name its policy file with --policy.`
    return `${start}: ${limitFrom ? `add ${limitFrom}=… to give it` : 'the app works it out for each caller'}.`
  })
  return [...new Set(notes)]
}

/** No rule is dropped without a word. */
function leftOut(
  rules: readonly KnownRule[],
  targets: readonly Target[],
  clients: readonly Client[],
): string[] {
  const shown = new Set(clients.map(({ rule }) => rule.name))
  const searched = targets.map(({ rule }) => rule).filter(({ name }) => !shown.has(name))
  const shared = countingInRedis(rules)
  const unfit = shared.filter((rule) => !targets.some((target) => target.rule === rule))
  const local = rules.filter((rule) => !shared.includes(rule))
  return [
    ...(searched.length > 0
      ? [`No key with this value has a count under ${namesOf(searched).join(', ')}.`]
      : []),
    ...(unfit.length > 0 ? [`Not shown, though they may limit this client too: ${countedBy(unfit)}.`] : []),
    ...(local.length > 0
      ? [`Not shown, since each process keeps its own counts: ${namesOf(local).join(', ')}.`]
      : []),
  ]
}
