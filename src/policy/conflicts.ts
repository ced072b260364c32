import { invalid } from '../base/errors.js'
import { within } from '../base/validation.js'
import { MAX_REFILL_MS } from '../core/algorithms/bucket.js'
import { traitsOf } from '../core/algorithms/index.js'
import { isPeriod } from './calendar.js'
import { type Window, windowOf } from './counter.js'
import type { Overrides } from './overrides.js'
import type { RuleOptions } from './policy.js'
import { countsByOutcome, sendsBody } from './responses.js'

type Problem = readonly [field: string, value: unknown, fix: string]

/** Throws if a rule's fields, each valid alone, do not go together. `place` is where the user wrote it. */
export function refuseConflicts(options: RuleOptions, overrides: Overrides | undefined, place: string): void {
  const refuse = (at: string, [field, value, fix]: Problem) => invalid(within(at, field), value, fix)
  const { limit, window, burst } = options
  const hasPeriods = overrides?.hasPeriods ?? false
  const problem = fieldProblem(options, hasPeriods) ?? quotaProblem(options, limit, windowOf(window!), burst)
  if (problem) throw refuse(place, problem)

  // Hundreds of routes may inherit thousands of overrides, and most lists have nothing that could conflict.
  if (!overrides || !(burst || overrides.hasBursts || hasPeriods)) return
  const own = windowOf(window!)
  overrides.quotas.forEach((quota, i) => {
    const found = quotaProblem(options, quota.limit, quota.window ?? own, quota.burst ?? burst)
    if (found) throw refuse(within(within(place, 'overrides'), i), found)
  })
}

/**
 * Throws if a route gives a rule a function that the rule would never call there. `options` include what the rule
 * inherits. A rule outside `routes` is not checked, since a route may yet give it a `count` or another `response`.
 */
export function refuseUncalled(change: RuleOptions, options: RuleOptions, place: string): void {
  if (change.isFailure && !countsByOutcome(options)) {
    const fix = "it is asked only under `count`; add count: 'failures' or 'successes'"
    throw invalid(within(place, 'isFailure'), change.isFailure, fix)
  }
  if (change.onLimit && !sendsBody(options)) {
    const fix = `under response '${options.response}' there is no body to replace; set response: 'reject'`
    throw invalid(within(place, 'onLimit'), change.onLimit, fix)
  }
}

function fieldProblem(options: RuleOptions, overridesHavePeriods: boolean): Problem | undefined {
  const { algorithm, maxDelay, scope, blockFor } = options
  const { queues, family } = traitsOf(algorithm)
  const missing = (['limit', 'window'] as const).find((field) => options[field] === undefined)
  if (missing) return [missing, undefined, 'a new rule needs a limit and a window']
  if (maxDelay !== undefined && !queues) {
    return ['maxDelay', maxDelay, "only algorithm 'leaky-bucket' makes requests wait"]
  }
  const counting = (['fixedCost', 'unit', 'count', 'blockFor'] as const).find(
    (field) => options[field] !== undefined,
  )
  if (counting && family === 'slots') return [counting, options[counting], 'it does not apply to concurrency']
  if (scope === 'leased' && (family === 'slots' || queues || blockFor)) {
    return ['scope', scope, 'queues, concurrency and lockouts need Redis to see each request']
  }
  if (options.unit !== undefined && options.fixedCost !== undefined) {
    return [
      'fixedCost',
      options.fixedCost,
      'a rule with a `unit` charges what `cost` gives for it; leave one out',
    ]
  }
  if (options.notifyAt && (scope === 'leased' || scope === 'split')) {
    return ['notifyAt', options.notifyAt, `under scope '${scope}' no process sees the whole count`]
  }
  const placing = (['timeZone', 'anchor'] as const).find((field) => options[field] !== undefined)
  if (placing && !isPeriod(options.window) && !overridesHavePeriods) {
    return [
      placing,
      options[placing],
      "it needs a calendar period: set `window` to 'day', 'week', 'month' or 'year'",
    ]
  }
  return undefined
}

function quotaProblem(
  { algorithm }: RuleOptions,
  limit: unknown,
  window: Window,
  burst: number | undefined,
): Problem | undefined {
  const { startsAfresh, family } = traitsOf(algorithm)
  if (typeof window !== 'number' && algorithm !== undefined && !startsAfresh) {
    return [
      'window',
      window,
      "calendar periods need algorithm 'fixed-window'; or use a duration, such as '30d'",
    ]
  }
  if (burst === undefined) return undefined
  if (family !== 'bucket') {
    return ['burst', burst, "only 'token-bucket', 'gcra' and 'leaky-bucket' have one; set `algorithm`"]
  }
  if (typeof limit === 'number' && limit > 0 && (burst * Number(window)) / limit > MAX_REFILL_MS) {
    return ['burst', burst, 'at this rate it would take over 100 years to refill']
  }
  return undefined
}
