import { invalid } from '../base/errors.js'
import { type Check, type Counter, NEVER } from '../core/store.js'
import { isCounted, tightestOf } from '../limiter/decision.js'

export const HEADER_FORMATS = ['x-ratelimit', 'x-ratelimit-delta', 'ietf-draft-10', 'ietf-draft-12'] as const
export type HeaderFormat = (typeof HEADER_FORMATS)[number]

export const HEADER_NAMES = [
  'x-ratelimit-limit',
  'x-ratelimit-remaining',
  'x-ratelimit-reset',
  'ratelimit',
  'ratelimit-policy',
]

type SetHeader<Res> = (res: Res, name: string, value: string) => void
type Writer = <Res>(res: Res, set: SetHeader<Res>, checks: readonly Check[], now: () => number) => void

const seconds = (ms: number) => Math.ceil(ms / 1000)

function legacy(reset: (resetMs: number, now: () => number) => number): Writer {
  return (res, set, checks, now) => {
    const { burst, remaining, resetMs } = tightestOf(checks)!
    set(res, 'x-ratelimit-limit', String(burst))
    set(res, 'x-ratelimit-remaining', String(remaining))
    set(res, 'x-ratelimit-reset', String(reset(resetMs, now)))
  }
}

function ietf(remainingKey: string, resetKey: string): Writer {
  return (res, set, checks) => {
    const taken = new Set<string>()
    const policies: string[] = []
    const limits: string[] = []
    for (const { counter, limit, remaining, resetMs, waitMs, denies, verdict } of checks) {
      const { name, parameters } = policyOf(counter)
      // Stacked limiters may use one name twice, and a reader may ignore its case.
      let unique = name
      for (let n = 2; taken.has(unique.toLowerCase()); n++) unique = `${name}-${n}`
      taken.add(unique.toLowerCase())
      const untilMs = denies && verdict !== NEVER ? waitMs : resetMs
      policies.push(`"${unique}";q=${limit}${parameters}`)
      limits.push(`"${unique}";${remainingKey}=${remaining};${resetKey}=${seconds(untilMs)}`)
    }
    set(res, 'ratelimit-policy', policies.join(', '))
    set(res, 'ratelimit', limits.join(', '))
  }
}

const policies = new WeakMap<Counter, { name: string; parameters: string }>()

/** A structured-fields string holds printable ASCII only, so the rest of a name is percent-encoded. */
function policyOf(counter: Counter): { name: string; parameters: string } {
  let policy = policies.get(counter)
  if (!policy) {
    const { algorithm, windowMs, leaseMs, rule } = counter
    const name = rule
      .replace(/[^ -~]+/g, (text) => Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&'))
      .replace(/["\\]/g, '\\$&')
    const wholeMs = windowMs % 1000 === 0 ? windowMs : windowMs - leaseMs
    const window = wholeMs > 0 && wholeMs % 1000 === 0 ? `;w=${wholeMs / 1000}` : ''
    policy = { name, parameters: algorithm === 'concurrency' ? ';qu="concurrent-requests"' : window }
    policies.set(counter, policy)
  }
  return policy
}

const WRITERS: Readonly<Record<HeaderFormat, Writer>> = {
  'x-ratelimit': legacy((resetMs, now) => seconds(now() + resetMs)),
  'x-ratelimit-delta': legacy(seconds),
  'ietf-draft-10': ietf('r', 't'),
  'ietf-draft-12': ietf('a', 'w'),
}

const isShown = (check: Check) =>
  isCounted(check) && !check.counter.dryRun && check.counter.owner.sendsHeaders

/** Makes the function that writes the quota headers for a request's checks, those of earlier limiters included. */
export function quotaHeaders<Res>(
  chosen: HeaderFormat | readonly HeaderFormat[] | false,
  set: SetHeader<Res>,
  now: () => number,
): (res: Res, checks: readonly Check[]) => void {
  const formats = [...new Set([chosen || []].flat())]
  for (const family of ['x-ratelimit', 'ietf']) {
    const [first, second] = formats.filter((format) => format.startsWith(family))
    if (second) throw invalid('headers', second, `it writes the same fields as '${first}'; keep one`)
  }
  const writers = formats.map((format) => WRITERS[format])
  return (res, checks) => {
    const shown = checks.every(isShown) ? checks : checks.filter(isShown)
    if (shown.length > 0) for (const write of writers) write(res, set, shown, now)
  }
}
