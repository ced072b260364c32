import { DAY_MS, parseDuration } from '../base/duration.js'
import { DEFAULT_ALGORITHM, traitsOf } from '../core/algorithms/index.js'
import type { Counter, OnStoreError, Period } from '../core/check.js'
import { isPeriod } from './calendar.js'
import type { RuleOptions } from './policy.js'
import { countsByOutcome } from './responses.js'

export const DEFAULT_IPV6_PREFIX = 64

/** What a limiter brings to each of its rules. */
export interface Context {
  /** On HTTP, the attributes that something supplies. */
  readonly supplied: ReadonlySet<string> | undefined
  readonly sendsHeaders: boolean
  readonly onStoreError: OnStoreError | undefined
  readonly ipv4Prefix?: number | undefined
  readonly ipv6Prefix: number
  /** Whether the user gave either of those. */
  readonly setsPrefix?: boolean
  readonly reveal: readonly string[]
}

/** Whether the limiter takes a string subject for an address. Outside HTTP, only an option says so. */
export const readsAddresses = ({ supplied, setsPrefix }: Context) => Boolean(supplied || setsPrefix)

/** What tells a rule's counters from those of others, besides its own fields. */
export interface Origin {
  readonly name: string
  /** The route or group that has its own counters, or '' for the whole app. */
  readonly route: string
  /** For an unnamed rule, its settings. */
  readonly settings?: string | undefined
  /** What tells it from an equal one elsewhere in the app: see `Place`. */
  readonly place?: string | undefined
  /** For an unnamed rule, what format 1 had instead of `place`. */
  readonly format1Place?: string | undefined
}

/** Where an HTTP limiter is in its app. */
export interface Place {
  /** Tells its unnamed rule from an equal one elsewhere. */
  readonly limiter: string
  /** Tells the rules of a route from those that another limiter around the same route has for it. */
  readonly routes: string
  /** What format 1 had instead of both. */
  readonly format1: string
}

/** A length in milliseconds, or a calendar period. */
export type Window = number | Period

interface Rule {
  readonly options: RuleOptions
  readonly origin: Origin
  readonly context: Context
  readonly by: readonly string[]
}

const MAX_LEASE_MS = 500
const USUAL_MS: Readonly<Record<Period, number>> = {
  day: DAY_MS,
  week: 7 * DAY_MS,
  month: 30 * DAY_MS,
  year: 365 * DAY_MS,
}

export const windowOf = (text: string): Window => (isPeriod(text) ? text : parseDuration(text)!)

/** A rule's counter for one window. Its identities are stored format: see docs/storage.md. */
export function counterOf({ options, origin, context, by }: Rule, window: Window): Counter {
  const followsCalendar = isPeriod(window) || isPeriod(options.window)
  const { algorithm = followsCalendar ? 'fixed-window' : DEFAULT_ALGORITHM } = options
  const { scope = 'shared', count = 'all', dryRun = false } = options
  const { name, route, settings = '', place = '' } = origin
  const traits = traitsOf(algorithm)
  const windowMs = typeof window === 'number' ? window : USUAL_MS[window]
  const blockForMs = stepsOf(options)
  const leaseMs = scope === 'leased' ? Math.min(Math.ceil(windowMs / 100), MAX_LEASE_MS) : 0
  // An outage must not open a login, whatever the limiter does for its other rules.
  const guards = countsByOutcome(options) || blockForMs.length > 0 || traits.family === 'slots'
  const inherited = guards && context.onStoreError !== 'closed' ? 'local' : context.onStoreError
  const identity = JSON.stringify([name, route, traits.code, window, by, settings, place])
  return {
    rule: name,
    by,
    reveal: context.reveal,
    identity,
    // An unnamed rule has nothing but its settings to be told by.
    lockIdentity: settings ? identity : JSON.stringify([name, route, by]),
    format1Identity:
      JSON.stringify([name, route, traits.code, window === 'month' ? 0 : window, by, settings]) +
      (origin.format1Place ?? ''),
    algorithm,
    traits,
    windowMs: traits.family === 'log' ? windowMs + leaseMs : windowMs,
    period: typeof window === 'number' ? undefined : window,
    maxDelayMs: parseDuration(options.maxDelay ?? '30s')!,
    leaseMs,
    blockForMs,
    locksWhenFull: count === 'failures' && blockForMs.length > 0,
    chargesLast: blockForMs.length > 0 || traits.queues || options.notifyAt !== undefined,
    dryRun,
    scope,
    onStoreError: options.onStoreError ?? inherited,
  }
}

/** The identity of a rule that has no name: whatever shapes its counts, besides what every identity holds. */
export function settingsOf(options: RuleOptions): string {
  const { limit, burst, fixedCost, count = 'all', when, dryRun = false } = options
  const { unit, ipv4Prefix, ipv6Prefix } = options
  // A rule without these keeps the identity that it had before they existed.
  const newer = (unit ?? ipv4Prefix ?? ipv6Prefix) === undefined ? [] : [unit, ipv4Prefix, ipv6Prefix]
  return JSON.stringify([limit, burst, fixedCost, count, stepsOf(options), when, dryRun, ...newer])
}

function stepsOf({ blockFor = [] }: RuleOptions): number[] {
  return [blockFor].flat().map((step) => parseDuration(step)!)
}
