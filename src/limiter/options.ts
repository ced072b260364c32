import * as v from 'valibot'
import { type Duration, MINUTE_MS, toMs } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import type { Logger } from '../base/log.js'
import {
  duration,
  func,
  isMapping,
  listOf,
  name,
  orFalse,
  orFunction,
  wholeNumber,
} from '../base/validation.js'
import type { Subject } from '../core/subject.js'
import { definedOf, type Shorthand } from '../policy/compile.js'
import type { Policy, RuleOptions } from '../policy/policy.js'
import { policyFields, ruleFields } from '../policy/schema.js'
import type { PolicySource } from '../sources/source.js'
import type { RedisClient } from '../stores/redis/connection.js'
import { redisFields } from '../stores/redis/options.js'
import { MAX_HISTORY_MS } from './monitoring/past.js'

/** The options that the limiter and all adapters share. Rule fields at this level are one rule. */
export interface CommonOptions<Req, Res> extends RuleOptions<Req, Res>, Partial<Policy<Req, Res>> {
  /** The name of the shorthand rule. A named rule keeps its counts when its limit changes. @default 'default' */
  name?: string
  /** A URL, or your ioredis or node-redis client. `false`, or nothing, counts in this process. */
  redis?: string | RedisClient | false
  /** The start of every Redis key. @default 'hg' */
  prefix?: string
  /** How long Redis may stay silent before it counts as down. @default '250ms' */
  timeout?: Duration
  /** How many processes share the limits, for `onStoreError: 'local'` and `scope: 'split'`. @default 1 */
  instances?: number | (() => number)
  /** How many keys each rule keeps in process. @default 500_000 */
  maxKeys?: number
  /** The time in milliseconds, for tests and simulation. Not with `redis`, which has its own. */
  clock?: () => number
  /** @default Fastify's logger, else the console */
  logger?: Logger
  /** Attributes that are no secret. Other values of 20 characters or more are shown masked. */
  reveal?: readonly string[]
  /** How long rejections are kept for `top` and `rejections`, up to `'7d'`. @default six minutes */
  history?: Duration
  /** A policy that can change while the app runs: `fromFile(path)` or `fromRedis()`. */
  policy?: PolicySource
}

/** Outside HTTP, a rule's functions get the subject, and must not be async. */
export type LimiterOptions = Omit<CommonOptions<Subject, never>, 'isFailure' | 'onLimit'>

const MAX_TIMEOUT_MS = 60_000
/** The most that a Map holds is 2^24. */
export const MAX_KEYS = 8_000_000
/** At the top level, these rule fields are the default of every rule. */
const FOR_ALL_RULES = ['onStoreError', 'isFailure', 'onLimit', 'ipv4Prefix', 'ipv6Prefix']

export const commonFields = {
  ...ruleFields,
  ...policyFields,
  ...redisFields,
  redis: orFalse(redisFields.redis),
  name,
  timeout: duration(1, MAX_TIMEOUT_MS),
  instances: orFunction(wholeNumber(1, 1_000_000)),
  maxKeys: wholeNumber(1, MAX_KEYS),
  history: duration(MINUTE_MS, MAX_HISTORY_MS),
  clock: v.pipe(
    func,
    v.check((clock) => clock.constructor.name !== 'AsyncFunction', 'it may not be async'),
  ),
  logger: v.custom(
    (logger) => isMapping(logger) && typeof logger.warn === 'function' && typeof logger.info === 'function',
    'pass an object with `warn` and `info` methods',
  ),
  reveal: listOf(name),
  policy: v.custom(
    (source) => isMapping(source) && typeof source.watch === 'function',
    "use fromFile(path) or fromRedis() from 'headgate/policy'; a policy in code goes straight into the options",
  ),
}

export const timeoutOf = ({ timeout = '250ms' }: { timeout?: Duration }) =>
  toMs('timeout', timeout, 1, MAX_TIMEOUT_MS)

/** The policy that valid options spell out, with the shorthand rule among its rules. */
export function inlinePolicy(options: CommonOptions<unknown, unknown>): {
  policy: Policy
  shorthand?: Shorthand
} {
  const { rules, routes, exempt, deny, name, policy: source, onStoreError, isFailure } = options
  const written = Object.keys(ruleFields).filter(
    (field) => !FOR_ALL_RULES.includes(field) && options[field as keyof RuleOptions] !== undefined,
  )
  if (options.clock && options.redis)
    throw invalid('clock', options.clock, 'Redis has its own; leave one out')
  if (source?.kind === 'file') {
    const [field] = [...written, ...Object.keys(definedOf({ rules, routes, exempt, deny, name }))]
    if (field)
      throw invalid(field, options[field as keyof RuleOptions], 'the policy file replaces it; move it there')
  }

  const others = rules !== undefined || source !== undefined
  if (others && written.length === 0 && name === undefined)
    return { policy: { rules: rules ?? {}, routes, exempt, deny } }
  if (others && options.limit === undefined) {
    const field = written[0] ?? 'name'
    const fix =
      'at the top level it belongs to a rule of its own; give that a `limit`, or move it into a rule'
    throw invalid(field, options[field as keyof RuleOptions], fix)
  }

  const shorthand = { name: name ?? 'default', unnamed: name === undefined }
  if (rules && Object.hasOwn(rules, shorthand.name)) {
    throw invalid('name', shorthand.name, '`rules` has a rule of that name too; rename one')
  }
  const fields = Object.fromEntries(written.map((field) => [field, options[field as keyof RuleOptions]]))
  const rule = { limit: 100, window: '1m', ...fields, onStoreError, isFailure }
  return { policy: { rules: { [shorthand.name]: rule, ...rules }, routes, exempt, deny }, shorthand }
}
