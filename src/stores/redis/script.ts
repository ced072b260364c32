import { DAY_MS } from '../../base/duration.js'
import { FORCE, LOOK, MAX_COUNT, TAKE } from '../../core/algorithms/algorithm.js'
import { MAX_REFILL_MS } from '../../core/algorithms/bucket.js'
import { algorithms, type Traits } from '../../core/algorithms/index.js'
import { SLICES } from '../../core/algorithms/rolling-window.js'
import { WRAP as LOG_WRAP, MAX_REWRITE } from '../../core/algorithms/sliding-log.js'
import { CHARGES, CONSUME, LOCKS_OUT, PEEK } from '../../core/check.js'
import { GENERATIONS, STRIKES_KEPT_MS } from '../../core/judge.js'
import { BLOCKED, CHARGED, FITS, LIMITED, NEVER } from '../../core/outcome.js'
import { withCallsInlined } from './inline.js'
import * as layouts from './layouts.js'
import { DECIDE } from './lua.generated.js'
import { withAliasesResolved, withDeclarations } from './variables.js'

/** What a batch can need of the script. A batch's features are the sum of its own and those of its algorithms. */
export const Feature = {
  /** Anything but a lone request that is UNROLLED. */
  BATCH: 1 << 0,
  /** A request with more than one check. */
  SEVERAL: 1 << 1,
  LOCKS: 1 << 2,
  ADJUSTS: 1 << 3,
  /** An algorithm that keeps a sorted set. */
  SETS: 1 << 4,
  /** Any other number of algorithms than one. */
  MIXED: 1 << 5,
  CLOCK_FROM_TTL: 1 << 6,
  /** A key that comes up more than once. */
  REPEATS: 1 << 7,
  /** It catches the errors that a damaged value causes. Without this they end the script, before any write. */
  CAREFUL: 1 << 8,
  /** The terms have the part that only queues, adjustments and periods that are about to end need. */
  LONG_TERMS: 1 << 9,
  /** Some terms do not fit the narrow form. */
  WIDE_TERMS: 1 << 10,
  /** A batch whose requests differ only in their keys. */
  ALIKE: 1 << 11,
  /** The script has the code of each check of a request: of a lone one, or of like ones with several checks. */
  UNROLLED: 1 << 12,
} as const

/** There is an unrolled script for each number of checks, up to this. */
export const MAX_UNROLLED_CHECKS = 4
const CHECKS_SHIFT = 13
const ALGORITHM_SHIFT = CHECKS_SHIFT + Math.log2(MAX_UNROLLED_CHECKS)

/** For requests with this many checks each. */
export const unrolledFor = (checkCount: number) => Feature.UNROLLED | ((checkCount - 1) << CHECKS_SHIFT)
const checkCountOf = (features: number) => 1 + ((features >> CHECKS_SHIFT) % MAX_UNROLLED_CHECKS)

/** Long terms start with wide ones. */
export const WIDE_AND_LONG = Feature.LONG_TERMS | Feature.WIDE_TERMS

export const featuresOf = ({ code, hasSet, queues }: Traits) =>
  (1 << (ALGORITHM_SHIFT + code)) | (hasSet ? Feature.SETS : 0) | (queues ? WIDE_AND_LONG : 0)

/** By the name that the Lua has for each algorithm, such as ROLLING_WINDOW. */
const eachAlgorithm = (numberOf: (traits: Traits) => number) =>
  Object.fromEntries(
    Object.entries(algorithms).map(([name, traits]) => [
      name.toUpperCase().replace('-', '_'),
      numberOf(traits),
    ]),
  )

const FEATURES: Readonly<Record<string, number>> = {
  ...Feature,
  ...eachAlgorithm(({ code }) => 1 << (ALGORITHM_SHIFT + code)),
}

/** The names that the Lua shares with this code. */
const CONSTANTS: Readonly<Record<string, unknown>> = {
  ...layouts,
  ...eachAlgorithm(({ code }) => code),
  ...{ LOOK, TAKE, FORCE, PEEK, LOCKS_OUT, CHARGES, CONSUME, CHARGED, FITS, LIMITED, BLOCKED, NEVER },
  ...{ MAX_COUNT, MAX_REFILL_MS, MAX_REWRITE, LOG_WRAP, SLICES, GENERATIONS, STRIKES_KEPT_MS },
  // An expiry further off than any that is written is a sign of damage.
  MAX_LIFE_MS: MAX_REFILL_MS + 1000 * DAY_MS,
}

const scripts = new Map<number, string>()

/** lua/decide.lua, with only what these features need. */
export function scriptFor(features: number): string {
  let script = scripts.get(features)
  if (script === undefined) {
    script = forEachCheck(
      withDeclarations(withCallsInlined(sourceFor(features))),
      checkCountOf(features),
    ).replace(/^\s+/gm, '')
    scripts.set(features, script)
  }
  return script
}

/** The script before its calls are inlined and its checks repeated. */
export function sourceFor(features: number): string {
  const checkCount = checkCountOf(features)
  const replyStart = features & Feature.BATCH ? '' : layouts.REPLY_HEADER
  return withConstants(partsFor(DECIDE, withImplied(features)), {
    ...CONSTANTS,
    CHECK_COUNT: checkCount,
    REQUEST_FORMAT:
      layouts.REQUEST_HEADER + (features & Feature.WIDE_TERMS ? '' : layouts.NARROW_TERMS.repeat(checkCount)),
    NARROW_REQUEST: layouts.NARROW_FORMAT.repeat(checkCount),
    TINY_REPLY: replyStart + layouts.TINY_OUTCOME.repeat(checkCount),
    SHORT_REPLY: replyStart + layouts.SHORT_OUTCOME.repeat(checkCount),
    LONG_REPLY: replyStart + layouts.LONG_OUTCOME.repeat(checkCount),
    TERMS_SIZE: termsSizeOf(features),
  })
}

function termsSizeOf(features: number): number {
  if (features & Feature.LONG_TERMS) return layouts.LONG_TERMS_SIZE
  return features & Feature.WIDE_TERMS ? layouts.WIDE_TERMS_SIZE : layouts.NARROW_TERMS_SIZE
}

/** Repeats what is between `--@each` and `--@again`, with `NTH` as 1, 2 and so on. */
function forEachCheck(source: string, checkCount: number): string {
  return source.replace(/--@each\n(.*?)--@again\n/gs, (_, part: string) =>
    Array.from({ length: checkCount }, (_, i) =>
      withAliasesResolved(part.replaceAll('NTH', String(i + 1))),
    ).join(''),
  )
}

function withImplied(features: number): number {
  const used = features >> ALGORITHM_SHIFT
  const isMixed = !Number.isInteger(Math.log2(used))
  // Sets are written as the batch goes, so such a batch could not be sent again after an error.
  const mustCatch = (features & (Feature.SETS | Feature.ADJUSTS)) !== 0
  return features | (isMixed ? Feature.MIXED : 0) | (mustCatch ? Feature.CAREFUL : 0)
}

/** `--@if` on a line of its own starts a part that `--@else` or `--@end` ends. After code, it is for that line. */
function partsFor(source: string, features: number): string {
  const open: boolean[] = []
  const kept: string[] = []
  for (const line of source.split('\n')) {
    const [, code = '', directive, condition = ''] = /^(.*?) *(?:--@(if|else|end) ?(.*))?$/.exec(line)!
    if (directive === 'end') open.pop()
    else if (directive === 'else') open.push(!open.pop())
    else if (directive && !code.trim()) open.push(holds(condition, features))
    else if (!open.includes(false) && (!directive || holds(condition, features))) kept.push(code)
  }
  return kept.join('\n')
}

/** A condition is names of features, with `not`, `and` and `or`. */
function holds(condition: string, features: number): boolean {
  const has = (term: string): boolean => {
    if (term.startsWith('not ')) return !has(term.slice(4))
    if (!(term in FEATURES))
      throw new Error(`headgate: the script asks for a feature '${term}' that does not exist`)
    return (features & FEATURES[term]!) !== 0
  }
  return condition.split(' or ').some((all) => all.split(' and ').every(has))
}

const literalOf = (value: unknown) => (value === Number.POSITIVE_INFINITY ? '1e999' : JSON.stringify(value))

export function withConstants(source: string, constants = CONSTANTS): string {
  return source.replace(/"[^"]*"|'[^']*'|\b[A-Z][A-Z_]+\b/g, (word) =>
    word in constants ? `(${literalOf(constants[word])})` : word,
  )
}
