import { invalid } from '../base/errors.js'
import { type Counter, capacityOf, ownWindowMs } from '../core/check.js'
import { denies, isCounted, NEVER, type Outcome } from '../core/outcome.js'
import { tightestOf } from '../limiter/decision.js'
import { ruleOf } from '../policy/rule.js'
import type { HeaderChanges } from './result.js'

export const HEADER_FORMATS = [
  'x-ratelimit',
  'x-ratelimit-delta',
  'ietf-draft-6',
  'ietf-draft-7',
  'ietf-draft-10',
  'ietf-draft-12',
] as const
export type HeaderFormat = (typeof HEADER_FORMATS)[number]

const NO_HEADERS: HeaderChanges = {}

/** Removes the fields of every format. */
export const NO_QUOTA_HEADERS: HeaderChanges = {
  'x-ratelimit-limit': undefined,
  'x-ratelimit-remaining': undefined,
  'x-ratelimit-reset': undefined,
  'ratelimit-limit': undefined,
  'ratelimit-remaining': undefined,
  'ratelimit-reset': undefined,
  'ratelimit-policy': undefined,
  ratelimit: undefined,
}

type TimeOf = (outcome: Outcome) => number
type Format = (outcomes: readonly Outcome[], timeOf: TimeOf) => HeaderChanges

const seconds = (ms: number) => Math.ceil(ms / 1000)

function xRateLimit(resetMsOf: (outcome: Outcome, timeOf: TimeOf) => number): Format {
  return (outcomes, timeOf) => {
    const outcome = tightestOf(outcomes)!
    return {
      'x-ratelimit-limit': `${outcome.check.burst}`,
      'x-ratelimit-remaining': `${outcome.remaining}`,
      'x-ratelimit-reset': `${seconds(resetMsOf(outcome, timeOf))}`,
    }
  }
}

/**
 * Gives the time that an outcome's `resetMs` counts from. Outcomes in a row with the same `at`, as those of a batch or
 * a lease have, share one reading of the clock. An `at` of 0 is not known.
 */
function timesOn(clock: () => number): TimeOf {
  const last = { at: 0, time: 0 }
  return ({ at }) => {
    if (at === 0 || at !== last.at) {
      last.at = at
      last.time = clock()
    }
    return last.time
  }
}

/** Drafts 6 and 7 describe one rule. */
function ietfSingle(fields: (limit: number, remaining: number, reset: number) => HeaderChanges): Format {
  return (outcomes) => {
    const outcome = tightestOf(outcomes)!
    return {
      'ratelimit-policy': `${outcome.check.limit}${textOf(outcome.check.counter).window}`,
      ...fields(outcome.check.burst, outcome.remaining, seconds(untilMoreQuotaMs(outcome))),
    }
  }
}

/** Later drafts list every rule by name. */
function ietfList(remainingKey: string, resetKey: string): Format {
  return (outcomes) => {
    const taken = new Set<string>()
    const policies: string[] = []
    const limits: string[] = []
    for (const outcome of outcomes) {
      const { name, window, unit } = textOf(outcome.check.counter)
      // Stacked limiters may use one name twice, and a reader may ignore its case.
      let unique = name
      for (let n = 2; taken.has(unique.toLowerCase()); n++) unique = `${name}-${n}`
      taken.add(unique.toLowerCase())
      policies.push(`"${unique}";q=${outcome.check.limit}${window}${unit}`)
      limits.push(
        `"${unique}";${remainingKey}=${outcome.remaining};${resetKey}=${seconds(untilMoreQuotaMs(outcome))}`,
      )
    }
    return { 'ratelimit-policy': policies.join(', '), ratelimit: limits.join(', ') }
  }
}

/** The IETF reset. A bucket's `resetMs` is the time until it is full, but it gains its next unit sooner. */
function untilMoreQuotaMs(outcome: Outcome): number {
  const { used, resetMs } = outcome
  const { counter, limit } = outcome.check
  if (denies(outcome) && outcome.verdict !== NEVER) return outcome.waitMs
  if (counter.traits.family !== 'bucket' || limit === 0) return resetMs
  const laterUnits = Math.max(0, Math.min(used, capacityOf(outcome.check)) - 1)
  return Math.max(0, Math.floor(resetMs - (laterUnits * counter.windowMs) / limit))
}

const texts = new WeakMap<Counter, { name: string; window: string; unit: string }>()

/** The parts of the IETF fields that are fixed for a counter. */
function textOf(counter: Counter) {
  let text = texts.get(counter)
  if (!text) {
    const { traits, period, rule } = counter
    const isSlots = traits.family === 'slots'
    const windowMs = ownWindowMs(counter)
    text = {
      // A structured-fields string holds printable ASCII only.
      name: rule.replace(/[^ -~]+/g, percentEncoded).replace(/["\\]/g, '\\$&'),
      window: !isSlots && !period && windowMs > 0 && windowMs % 1000 === 0 ? `;w=${windowMs / 1000}` : '',
      unit: isSlots ? ';qu="concurrent-requests"' : '',
    }
    texts.set(counter, text)
  }
  return text
}

/** `encodeURIComponent` throws on half a surrogate pair. */
const percentEncoded = (text: string) => encodeURIComponent(text.toWellFormed())

const FORMATS: Readonly<Record<HeaderFormat, Format>> = {
  'x-ratelimit': xRateLimit((outcome, timeOf) => timeOf(outcome) + outcome.resetMs),
  'x-ratelimit-delta': xRateLimit(({ resetMs }) => resetMs),
  'ietf-draft-6': ietfSingle((limit, remaining, reset) => ({
    'ratelimit-limit': String(limit),
    'ratelimit-remaining': String(remaining),
    'ratelimit-reset': String(reset),
  })),
  'ietf-draft-7': ietfSingle((limit, remaining, reset) => ({
    ratelimit: `limit=${limit}, remaining=${remaining}, reset=${reset}`,
  })),
  'ietf-draft-10': ietfList('r', 't'),
  'ietf-draft-12': ietfList('a', 'w'),
}

/** The formats that name every rule. The others describe the tightest. */
const LISTS: readonly HeaderFormat[] = ['ietf-draft-10', 'ietf-draft-12']

const isShown = (outcome: Outcome) =>
  isCounted(outcome) && !outcome.check.counter.dryRun && ruleOf(outcome).context.sendsHeaders

const shownOf = (outcomes: readonly Outcome[]) =>
  outcomes.every(isShown) ? outcomes : outcomes.filter(isShown)

/**
 * Gives the quota headers for a request's outcomes, those of earlier limiters included. It gives none if those that
 * it has `written` for an earlier stage say the same.
 */
export type QuotaHeaders = (outcomes: readonly Outcome[], written?: readonly Outcome[]) => HeaderChanges

export function quotaHeaders(
  chosen: HeaderFormat | readonly HeaderFormat[] | false,
  clock: () => number,
): QuotaHeaders {
  const names = [...new Set([chosen || []].flat())]
  for (const family of ['x-ratelimit', 'ietf']) {
    const [first, second] = names.filter((name) => name.startsWith(family))
    if (second) throw invalid('headers', second, `it writes the same fields as '${first}'; keep one`)
  }
  const [first, second] = names.map((name) => FORMATS[name])
  const describesOneRule = !names.some((name) => LISTS.includes(name))
  const timeOf = timesOn(clock)
  return (outcomes, written) => {
    const shown = shownOf(outcomes)
    if (!first || shown.length === 0) return NO_HEADERS
    if (describesOneRule && written?.includes(tightestOf(shown)!)) return NO_HEADERS
    return second ? { ...first(shown, timeOf), ...second(shown, timeOf) } : first(shown, timeOf)
  }
}
