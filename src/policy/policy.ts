import type { Duration } from '../base/duration.js'
import type { AlgorithmName } from '../core/algorithms/index.js'
import type { OnStoreError, Scope } from '../core/check.js'
import type { Decision } from '../core/decision.js'
import type { AttributeValue } from '../core/subject.js'
import type { Cost } from './cost.js'

export type Awaitable<T> = T | PromiseLike<T>

/**
 * Attributes that must all match. A list matches any of its values, and `ip` takes CIDR ranges.
 * @example { plan: ['pro', 'team'], ip: '10.0.0.0/8' }
 */
export type Condition = Readonly<Record<string, ConditionValue | readonly ConditionValue[]>>
type ConditionValue = string | number | boolean

export type Limit = number | 'unlimited'

/** Something that differs by caller: the name of an attribute, or in code a function. */
export type FromCaller<Req, T> = { readonly from: string } | ((req: Req, ...more: never[]) => Awaitable<T>)

/** Other numbers for the callers who match `when`. */
export interface Override {
  when: Condition
  limit: Limit
  window?: Duration
  burst?: number
}

/** A rule in which every field may be left out: the shorthand rule, or a route's changes to a rule. */
export interface RuleOptions<Req = unknown, Res = unknown> {
  /** How much may be spent in a window: a whole number up to 10^12. 0 denies everything. */
  limit?: number | FromCaller<Req, Limit>
  /** From `'1ms'` to `'366d'`; or a calendar period: `'day'`, `'week'`, `'month'` or `'year'`. */
  window?: Duration
  /** The IANA zone whose clocks a calendar period follows. @default 'UTC' */
  timeZone?: string | FromCaller<Req, string | null | undefined>
  /** An instant at which some calendar period began, such as the start of a subscription. */
  anchor?: Date | string | FromCaller<Req, Date | string | null | undefined>
  /** What it counts in place of requests, such as `'tokens'`. `cost` and `settle` give it by that name. */
  unit?: string
  /** Fractions of the limit. The charge that crosses one emits `'threshold'`. @example [0.8, 1] */
  notifyAt?: readonly number[]
  /** @default 'rolling-window', or 'fixed-window' for a calendar period */
  algorithm?: AlgorithmName
  /** What a bucket holds, or how many may wait in a `leaky-bucket`. Defaults to `limit`. */
  burst?: number
  /** The longest wait in a `leaky-bucket`. @default '30s' */
  maxDelay?: Duration
  /** Whom to count: an attribute, a list of them, `'global'`, or a function. @default 'ip' */
  by?: string | readonly string[] | ((req: Req, ...more: never[]) => Awaitable<AttributeValue>)
  /** Skip callers who lack an attribute of `by`, instead of counting them by address. */
  optional?: boolean
  /** How many bits of an IPv4 address identify a client. @default 32 */
  ipv4Prefix?: number
  /** How many bits of an IPv6 address identify a client. @default 64 */
  ipv6Prefix?: number
  /** What this rule charges, whatever the request costs. */
  fixedCost?: number
  /** Apply only to callers who match. */
  when?: Condition
  /** The first that matches wins. */
  overrides?: readonly Override[]
  /** Count and report, but deny nobody. */
  dryRun?: boolean
  /** To a denied request: a 429, an empty 200, or a closed connection. @default 'reject' */
  response?: 'reject' | 'silent' | 'close'
  /** Replaces the body of this rule's 429. By default, the limiter's does. */
  onLimit?: (req: Req, res: Res, decision: Decision) => unknown
  /** Which responses stay charged. @default 'all' */
  count?: 'all' | 'failures' | 'successes'
  /** For `count`. By default the status tells, and a redirect stays charged. */
  isFailure?: (req: Req, res: Res) => Awaitable<boolean>
  /** Lock the key out for this long when it reaches the limit. A list escalates. */
  blockFor?: Duration | readonly Duration[]
  /** @default 'shared' */
  scope?: Scope
  /** @default 'open', but 'local' for lockouts, `count`, `concurrency` and `acquire` */
  onStoreError?: OnStoreError
}

export type Rule<Req = unknown, Res = unknown> = RuleOptions<Req, Res> &
  Required<Pick<RuleOptions<Req, Res>, 'limit' | 'window'>>

/** What differs on one route. Rule fields at this level change the shorthand rule. */
export interface RouteOptions<Req = unknown, Res = unknown> extends RuleOptions<Req, Res> {
  cost?: Cost | ((req: Req, ...more: never[]) => Awaitable<Cost>)
  /** `false` drops a rule; a known name gets its own counter here and inherits the fields left out. */
  rules?: Readonly<Record<string, RuleOptions<Req, Res> | false>>
  /** Routes with the same group share their own counters. */
  group?: string
}

/** Limits as plain data: one format for code, files and Redis. */
export interface Policy<Req = unknown, Res = unknown> {
  rules: Readonly<Record<string, Rule<Req, Res>>>
  /** By `'METHOD /pattern'`, with the method optional. `false` exempts the route. */
  routes?: Readonly<Record<string, RouteOptions<Req, Res> | false>>
  /** Callers who match any of these are not limited. */
  exempt?: readonly Condition[]
  /** Callers who match any of these get a 403. */
  deny?: readonly Condition[]
}
