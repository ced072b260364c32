import * as v from 'valibot'
import { parseRange } from '../base/address.js'
import { DAY_MS, MAX_DURATION_MS } from '../base/duration.js'
import {
  duration,
  either,
  fields,
  flag,
  func,
  isMapping,
  listOf,
  mapOf,
  name,
  oneOf,
  oneOrMore,
  orFalse,
  orFunction,
  wholeNumber,
} from '../base/validation.js'
import { algorithms } from '../core/algorithms/index.js'
import { ANCHOR_FIX, parseAnchor, timeOf } from './anchor.js'
import { isPeriod, PERIODS } from './calendar.js'
import { ENDPOINT, ENDPOINT_FIX, patternProblem } from './route-pattern.js'
import { TIME_ZONE_FIX, timeZoneNamed, UTC } from './time-zone.js'

// The shape of a policy, in code, files and Redis alike. What depends on several fields is checked in conflicts.ts.

const VALUE_FIX = 'use text, true, false or a whole number; put a long or odd id in quotes'
const value = v.union(
  [
    v.pipe(v.string(), v.minLength(1, VALUE_FIX)),
    v.boolean(),
    v.pipe(
      v.number(),
      v.check((number) => Number.isSafeInteger(number), VALUE_FIX),
    ),
  ],
  VALUE_FIX,
)

const RANGE_FIX = "use an address or a CIDR range, such as '203.0.113.0/24'"
const range = v.pipe(
  v.string(RANGE_FIX),
  v.check((text) => parseRange(text) !== undefined, RANGE_FIX),
)

const endpoint = v.pipe(
  v.string(ENDPOINT_FIX),
  v.regex(ENDPOINT, ENDPOINT_FIX),
  v.check(
    (text) => patternProblem(text) === undefined,
    ({ input }) => patternProblem(input)!,
  ),
)
/** `*` is the endpoint of the paths that no route serves. */
const endpointValue = either((input) => typeof input === 'string' && input !== '*', endpoint, value)

const attributes = mapOf(name, oneOrMore(value))
const withPatterns = v.intersect([
  attributes,
  v.looseObject({ ip: v.optional(oneOrMore(range)), endpoint: v.optional(oneOrMore(endpointValue)) }),
])
const condition = v.lazy((input) => {
  if (!isMapping(input)) return attributes
  if (Object.keys(input).length === 0)
    return v.never('name at least one attribute, or it would match everyone')
  return 'ip' in input || 'endpoint' in input ? withPatterns : attributes
})

const window = either(
  isPeriod,
  v.picklist(PERIODS),
  duration(1, MAX_DURATION_MS, "; or 'day', 'week', 'month' or 'year'"),
)

/** A value, `{ from: attribute }`, or in code a function. */
const perCaller = (value: v.GenericSchema) =>
  orFunction(
    either(
      (input) => isMapping(input) && timeOf(input) === undefined,
      fields({ from: name }, ['from']),
      value,
    ),
  )

const timeZone = v.pipe(
  v.string(TIME_ZONE_FIX),
  v.check((text) => timeZoneNamed(text) !== undefined, TIME_ZONE_FIX),
)

const isAnchor = (input: unknown) => parseAnchor(input, UTC) !== undefined
// Only code can hold a Date.
const anchor = v.lazy((input) =>
  isMapping(input)
    ? v.custom(isAnchor, ANCHOR_FIX)
    : v.pipe(v.string(ANCHOR_FIX), v.check(isAnchor as (text: string) => boolean, ANCHOR_FIX)),
)

const FRACTION_FIX = 'use a fraction of the limit, above 0 and up to 1, such as 0.8'
const fraction = v.pipe(v.number(FRACTION_FIX), v.gtValue(0, FRACTION_FIX), v.maxValue(1, FRACTION_FIX))

const override = fields(
  {
    when: condition,
    limit: either((input) => input === 'unlimited', v.literal('unlimited'), wholeNumber(0)),
    window,
    burst: wholeNumber(1),
  },
  ['when', 'limit'],
)

export const cost = orFunction(either(isMapping, mapOf(name, wholeNumber(0)), wholeNumber(0)))

/** A function, which the JSON Schema refuses. */
const inCodeOnly = v.lazy((input) => (input === undefined ? v.never() : func))

export const ruleFields = {
  limit: perCaller(wholeNumber(0)),
  window,
  timeZone: perCaller(timeZone),
  anchor: perCaller(anchor),
  unit: name,
  notifyAt: listOf(fraction, 1, 100),
  algorithm: oneOf(Object.keys(algorithms)),
  burst: wholeNumber(1),
  maxDelay: duration(0, DAY_MS),
  by: orFunction(oneOrMore(name, 16)),
  optional: flag,
  ipv4Prefix: wholeNumber(1, 32),
  ipv6Prefix: wholeNumber(1, 128),
  fixedCost: wholeNumber(0),
  when: condition,
  overrides: listOf(override),
  dryRun: flag,
  response: oneOf(['reject', 'silent', 'close']),
  count: oneOf(['all', 'failures', 'successes']),
  isFailure: inCodeOnly,
  onLimit: inCodeOnly,
  blockFor: oneOrMore(duration(1, MAX_DURATION_MS), 32),
  scope: oneOf(['shared', 'local', 'split', 'leased']),
  onStoreError: oneOf(['open', 'closed', 'local']),
}

export const routeSchema = orFalse(
  fields({ ...ruleFields, cost, rules: mapOf(name, orFalse(fields(ruleFields))), group: name }),
)

export const policyFields = {
  rules: mapOf(name, fields(ruleFields, ['limit', 'window'])),
  routes: mapOf(endpoint, routeSchema),
  exempt: listOf(condition),
  deny: listOf(condition),
}

export const policySchema = fields({ $schema: v.string(), ...policyFields }, ['rules'])
