import * as v from 'valibot'
import { durationAdvice, isDuration } from './duration.js'
import { invalid } from './errors.js'

// Building blocks for schemas. Each message is a fix, which `validate` puts after the place and the value.

type Schema = v.GenericSchema

export const MAX_NUMBER = 1e12

/** Our names for what other limiters call their options, and for likely slips. */
const RIGHT_NAMES: Readonly<Record<string, string>> = {
  max: 'limit',
  points: 'limit',
  timeWindow: 'window',
  windowMs: 'window',
  duration: 'window',
  keyGenerator: 'by',
  key: 'by',
  store: 'redis',
  storeClient: 'redis',
  keyPrefix: 'prefix',
  nameSpace: 'prefix',
  allowList: 'exempt',
  blockDuration: 'blockFor',
  ban: 'blockFor',
  skipOnError: 'onStoreError',
  passOnStoreError: 'onStoreError',
  insuranceLimiter: 'onStoreError',
  skipSuccessfulRequests: 'count',
  skipFailedRequests: 'count',
  errorResponseBuilder: 'onLimit',
  handler: 'onLimit',
  message: 'onLimit',
  standardHeaders: 'headers',
  legacyHeaders: 'headers',
  enableDraftSpec: 'headers',
  ipv4Subnet: 'ipv4Prefix',
  ipv6Subnet: 'ipv6Prefix',
  groupId: 'group',
  cache: 'maxKeys',
  ttl: 'window',
  throttlers: 'rules',
  storage: 'redis',
  getTracker: 'by',
  generateKey: 'by',
  skipIf: 'skip',
  ignoreUserAgents: 'skip',
  errorMessage: 'onLimit',
  setHeaders: 'headers',
  ipv6SubnetPrefix: 'ipv6Prefix',
  driver: 'redis',
  db: 'redis',
  namespace: 'prefix',
  id: 'by',
  whitelist: 'skip',
  blacklist: 'deny',
  onLimited: 'onLimit',
  disableHeader: 'headers',
  requestWasSuccessful: 'isFailure',
}

export function isMapping(input: unknown): input is Record<string, unknown> {
  return typeof input === 'object' && input !== null && !Array.isArray(input)
}

export function isWholeNumber(value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_NUMBER
}

/** A union that reports the error of the branch that was meant. JSON Schema, which has no input, gets both. */
export function either(test: (input: unknown) => boolean, ifSo: Schema, otherwise: Schema): Schema {
  return v.lazy((input) =>
    input === undefined ? v.union([ifSo, otherwise]) : test(input) ? ifSo : otherwise,
  )
}

/** Accepts a function too, which only code can hold. */
export function orFunction(schema: Schema): Schema {
  return v.lazy((input) => (typeof input === 'function' ? v.any() : schema))
}

export const orFalse = (schema: Schema) => either((input) => input === false, v.literal(false), schema)

export function listOf(item: Schema, min = 0, max = Number.MAX_SAFE_INTEGER): Schema {
  return v.pipe(
    v.array(item, 'use a list'),
    v.minLength(min, 'list at least one'),
    v.maxLength(max, `list at most ${max}`),
  )
}

export const oneOrMore = (item: Schema, max?: number) => either(Array.isArray, listOf(item, 1, max), item)

export const oneOf = (choices: readonly string[]) =>
  v.picklist(choices, `use one of ${choices.map((choice) => `'${choice}'`).join(', ')}`)

export const flag = v.boolean('use true or false')
export const func = v.function('use a function')
export const name = v.pipe(
  v.string('use text'),
  v.minLength(1, 'use at least one character'),
  v.maxLength(200, 'use at most 200 characters'),
)

export function wholeNumber(min: number, max = MAX_NUMBER): Schema {
  const fix = `use a whole number from ${min} to ${max === MAX_NUMBER ? '10^12' : max}`
  return v.pipe(v.number(fix), v.integer(fix), v.minValue(min, fix), v.maxValue(max, fix))
}

export function duration(minMs: number, maxMs: number, more = ''): Schema {
  const fix = durationAdvice(minMs, maxMs) + more
  return v.pipe(
    v.string(fix),
    v.check((text) => isDuration(text, minMs, maxMs), fix),
  )
}

/** An object with these fields and no others. All are optional, except those in `required`. */
export function fields(entries: Record<string, Schema>, required: readonly string[] = []): Schema {
  const known = Object.keys(entries)
  const fix = ({ expected, input }: v.StrictObjectIssue) => {
    if (expected === 'Object') return 'use an object'
    if (expected !== 'never') return 'add it'
    const key = String(input)
    if (key === 'trustProxy')
      return "set it on the framework: Fastify's `trustProxy`, or Express's 'trust proxy'; a fetch handler reads the address in `identify.ip`"
    const meant = known.find(
      (field) => field === RIGHT_NAMES[key] || field.toLowerCase() === key.toLowerCase(),
    )
    return `there is no such option here; ${meant ? `use '${meant}'` : `the options are ${known.join(', ')}`}`
  }
  const shape = known.map((key) => [key, required.includes(key) ? entries[key] : v.optional(entries[key]!)])
  const schema = v.strictObject(Object.fromEntries(shape), fix)
  return v.lazy((input) => {
    if (Array.isArray(input)) return v.never('use an object')
    if (!isMapping(input) || required.every((key) => key in input)) return schema
    // A misspelt field is the cause of a missing one, so it is reported first.
    const onlyKnown = v.strictObject(Object.fromEntries(known.map((key) => [key, v.optional(v.any())])), fix)
    return v.is(onlyKnown, input) ? schema : onlyKnown
  })
}

/** An object whose keys the user chooses. */
export function mapOf(key: v.GenericSchema<string>, value: Schema): Schema {
  const schema = v.record(key, value, 'use an object')
  return v.lazy((input) => {
    if (Array.isArray(input)) return v.never('use an object, with a name for each entry')
    // The library passes over these keys, which would leave their values unchecked.
    const reserved =
      isMapping(input) && ['__proto__', 'constructor', 'prototype'].find((k) => Object.hasOwn(input, k))
    return reserved ? v.never(`'${reserved}' cannot be a name`) : schema
  })
}

/** The place of `key` within `place`, as a user would write it in code. */
export function within(place: string, key: unknown): string {
  if (typeof key === 'number') return `${place}[${key}]`
  if (!/^[a-z_$][\w$]*$/i.test(String(key))) return `${place}['${key}']`
  return place ? `${place}.${key}` : String(key)
}

/** Throws for the first thing wrong with `input`, which is at `place`. `whole` names it when that is the top. */
export function validate(schema: Schema, input: unknown, whole: string, place = ''): void {
  const issue = v.safeParse(schema, input, { abortEarly: true }).issues?.[0]
  if (!issue) return
  const path = issue.path ?? []
  const last = path.at(-1)
  const value =
    last?.origin === 'key' && issue.type !== 'strict_object' ? last.key : last ? last.value : input
  const message =
    value === undefined && issue.type === 'union' ? 'add it, or leave out its key' : issue.message
  throw invalid(path.reduce((start, { key }) => within(start, key), place) || whole, value, message)
}
