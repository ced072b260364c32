import { parseDuration } from '../base/duration.js'
import { algorithms, DEFAULT_ALGORITHM } from '../core/algorithms/index.js'
import type { Counter, Owner } from '../core/store.js'
import type { OnStoreError, RuleOptions } from './policy.js'

/** What a limiter brings to each of its rules. */
export interface Context extends Owner {
  /** On HTTP, the attributes that something supplies. */
  readonly supplied: ReadonlySet<string> | undefined
  readonly onStoreError: OnStoreError | undefined
  readonly ipv6Prefix: number
}

/** What tells a rule's counters from those of others, besides its own fields. */
export interface Origin {
  readonly name: string
  /** The route or group that has its own counters, or '' for the whole app. */
  readonly route: string
  /** For an unnamed rule, its settings. */
  readonly settings?: string | undefined
}

interface Rule {
  readonly options: RuleOptions
  readonly origin: Origin
  readonly context: Context
  readonly by: readonly string[]
}

const MAX_LEASE_MS = 500
/** A rule with more overrides is described to the command without them. */
const MAX_DESCRIBED_OVERRIDES = 100

/** A rule's counter for one window. Its identity is stored format: see docs/storage.md. */
export function counterOf(rule: Rule, windowMs: number): Counter {
  const { options, origin, context, by } = rule
  const { algorithm = DEFAULT_ALGORITHM, scope = 'shared', count = 'all', dryRun = false } = options
  const { code, family } = algorithms[algorithm]
  const blockForMs = stepsOf(options)
  const leaseMs = scope === 'leased' ? Math.min(Math.ceil(windowMs / 100) || MAX_LEASE_MS, MAX_LEASE_MS) : 0
  // An outage must not open a login, whatever the limiter does for its other rules.
  const guards = count !== 'all' || blockForMs.length > 0 || family === 'slots'
  const inherited = guards && context.onStoreError !== 'closed' ? 'local' : context.onStoreError
  return {
    rule: origin.name,
    owner: context,
    identity: JSON.stringify([origin.name, origin.route, code, windowMs, by, origin.settings ?? '']),
    unnamed: origin.settings !== undefined,
    algorithm,
    windowMs: family === 'log' ? windowMs + leaseMs : windowMs,
    maxDelayMs: parseDuration(options.maxDelay ?? '30s')!,
    leaseMs,
    blockForMs,
    locksWhenFull: count === 'failures' && blockForMs.length > 0,
    dryRun,
    scope,
    onStoreError: options.onStoreError ?? inherited,
    options,
    describe: (limit) => describe(rule, limit),
  }
}

/** The identity of a rule that has no name: whatever shapes its counts, besides what every identity holds. */
export function settingsOf(options: RuleOptions): string {
  const { limit, burst, fixedCost, count = 'all', when, dryRun = false } = options
  return JSON.stringify([limit, burst, fixedCost, count, stepsOf(options), when, dryRun])
}

function stepsOf({ blockFor = [] }: RuleOptions): number[] {
  return [blockFor].flat().map((step) => parseDuration(step)!)
}

/** As plain data, with the limit last seen in place of a function. */
function describe(
  { options, origin, context: { mount, ipv6Prefix, supplied }, by }: Rule,
  lastLimit: number,
): string {
  const { limit, overrides = [] } = options
  const plain = {
    ...options,
    by: (options.by ?? supplied) && (by.length > 0 ? by : 'global'),
    limit: typeof limit === 'function' ? lastLimit : limit,
    overrides: overrides.length <= MAX_DESCRIBED_OVERRIDES ? overrides : [],
  }
  return JSON.stringify({ options: plain, origin, mount, ipv6Prefix })
}
