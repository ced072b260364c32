import { printable } from '../base/errors.js'
import type { Context } from './context.js'
import { IDLE_MS, type KnownRule } from './known-rules.js'
import { durationText, numberText, type Report, ruleText, table } from './report.js'

export async function rules({ known, session }: Context): Promise<Report> {
  const data = known.map(({ name, by, counter, description, source, idleMs, replaced }) => ({
    rule: name,
    route: description.route || undefined,
    by,
    limit: description.limit,
    unit: description.unit,
    window: description.window,
    algorithm: counter.algorithm,
    scope: counter.scope,
    blockForMs: counter.blockForMs,
    dryRun: counter.dryRun || undefined,
    source,
    idleMs,
    replaced: replaced || undefined,
  }))
  const rows = known.map((rule) => [
    ruleText({ rule: rule.replaced ? `${rule.label} (replaced)` : rule.label, dryRun: rule.counter.dryRun }),
    rule.by.join(', ') || 'global',
    limitText(rule),
    rule.counter.scope === 'shared'
      ? rule.counter.algorithm
      : `${rule.counter.algorithm}, ${rule.counter.scope}`,
    rule.counter.blockForMs.map(durationText).join(', '),
    rule.idleMs === undefined ? 'never' : rule.idleMs < IDLE_MS ? 'now' : `${durationText(rule.idleMs)} ago`,
  ])
  const none = printable(`No server has used a rule with the prefix '${session.prefix}'.`)
  return {
    data,
    lines:
      rows.length > 0 ? table(['RULE', 'BY', 'LIMIT', 'ALGORITHM', 'LOCKOUT', 'LAST USED'], rows) : [none],
  }
}

function limitText({
  description: { limit, limitFrom, unit, window, overrides, count },
  counter,
}: KnownRule): string {
  const amount = limit === undefined ? `the caller's ${limitFrom ?? 'own limit'}` : numberText(limit)
  const what = unit ? `${limit === undefined ? 'of ' : ''}${unit} ` : count === 'all' ? '' : `${count} `
  const per = counter.traits.family === 'slots' ? 'at once' : `${what}per ${window}`
  return `${amount} ${per}${overrides?.length === 0 ? '' : ', with overrides'}`
}

/** The rule in one sentence. */
export function explained(rule: KnownRule): string {
  const steps = rule.counter.blockForMs.map(durationText)
  const lockout = steps.length > 0 ? `, then locks out for ${steps.join(', ')}` : ''
  return printable(
    `${rule.label} allows ${limitText(rule)} by ${rule.by.join(' and ') || 'all callers'}${lockout}.`,
  )
}
