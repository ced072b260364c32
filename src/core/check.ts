import { digest } from '../base/digest.js'
import { MAX_NUMBER } from '../base/validation.js'
import type { Calendar } from './algorithms/algorithm.js'
import type { AlgorithmName, Traits } from './algorithms/index.js'
import { type KeyShape, storedKey } from './client-key.js'

/** While Redis is down: allow everything, refuse everything, or count in this process. */
export type OnStoreError = 'open' | 'closed' | 'local'

/** Where a rule counts: in Redis; in each process, whole or divided by `instances`; or in leases from Redis. */
export type Scope = 'shared' | 'local' | 'split' | 'leased'

export type Period = 'day' | 'week' | 'month' | 'year'

/** What stays the same from one check of a rule to the next. It counts each client key apart. */
export interface Counter extends KeyShape {
  readonly rule: string
  /** Counters with the same identity share their counts. */
  readonly identity: string
  /** Counters with the same lock identity share their lockouts. For a named rule it outlasts a new window or algorithm. */
  readonly lockIdentity: string
  /** Its identity in format 1, by which the counts of release 0.1 are found. */
  readonly format1Identity: string
  readonly algorithm: AlgorithmName
  readonly traits: Traits
  /** For a calendar period, its usual length. */
  readonly windowMs: number
  readonly period: Period | undefined
  readonly maxDelayMs: number
  /** For a leased rule: how long a grant may be spent, and so how much longer than the window a log keeps it. */
  readonly leaseMs: number
  readonly blockForMs: readonly number[]
  /** The lockout starts with the charge that reaches the limit, and ends with a fresh count. */
  readonly locksWhenFull: boolean
  /** A charge has effects that giving it back would not undo, so it waits until the request's other rules have passed. */
  readonly chargesLast: boolean
  readonly dryRun: boolean
  readonly scope: Scope
  /** Undefined leaves it to the kind of call. */
  readonly onStoreError: OnStoreError | undefined
}

/** One question to one counter about one client. */
export interface Check {
  readonly counter: Counter
  /** The whole client key: see client-key.ts. */
  readonly key: string
  readonly limit: number
  readonly burst: number
  readonly cost: number
  /** With a cost of 0: pass only if a cost of 1 would. It is for usage that is paid for afterwards. */
  readonly needsRoom?: boolean
  /** Gives the periods, when the counter has one. */
  readonly calendar: Calendar | undefined
  /** Kept by `storedKeyOf`. */
  storedKey?: string | undefined
}

/** A long key's stored form is a digest, which Cluster needs twice: to find the node, and to name the key there. */
export function storedKeyOf(check: Check): string {
  check.storedKey ??= storedKey(check.counter, check.key)
  return check.storedKey
}

/** How much room a check needs to pass. */
export const roomFor = ({ cost, needsRoom }: Check) => (needsRoom ? 1 : cost)

/** What stands for an identity in Redis. It is stored format: see docs/storage.md. */
export const idOf = (identity: string) =>
  identity[0] === '#' ? identity.slice(1) : digest(identity).slice(0, 8)

/** An identity with the same id, from which nothing can be read. Real ones are JSON lists. */
export const hiddenIdentity = (identity: string) => `#${idOf(identity)}`

export const usesRedis = ({ scope }: Counter) => scope === 'shared' || scope === 'leased'

/** The rule's window, without what a lease adds to it. */
export const ownWindowMs = ({ windowMs, leaseMs, traits }: Counter) =>
  windowMs - (traits.family === 'log' ? leaseMs : 0)

/** For reading a count whose limit is not known. A bucket drains at its limit, so at the lowest it is never shown too empty. */
export const standInLimitOf = ({ traits }: Counter) => (traits.family === 'bucket' ? 1 : MAX_NUMBER)

/** A queue holds `burst` besides the one that is leaving. */
export const capacityOf = ({ counter, burst }: Check) => (counter.traits.queues ? burst + 1 : burst)

/** Whether the cost is more than the rule can ever hold. */
export function neverFits(check: Check): boolean {
  return check.limit === 0 || check.cost > capacityOf(check)
}

/** The check as one of `instances` processes makes it, with its share of the limit. */
export function shareOf(check: Check, instances: number): Check {
  return { ...check, limit: Math.ceil(check.limit / instances), burst: Math.ceil(check.burst / instances) }
}

/** What deciding a check may change: a sum of `LOCKS_OUT` and `CHARGES`. */
export type Mode = number
/** A cost that does not fit starts the rule's lockout, if it has one. */
export const LOCKS_OUT: Mode = 1
/** A cost that fits is charged. */
export const CHARGES: Mode = 2
export const PEEK: Mode = 0
export const CONSUME: Mode = LOCKS_OUT + CHARGES
