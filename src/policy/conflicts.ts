import { invalid } from '../base/errors.js'
import { within } from '../base/validation.js'
import { MONTH } from '../core/algorithms/algorithm.js'
import { MAX_REFILL_MS } from '../core/algorithms/bucket.js'
import { algorithms, DEFAULT_ALGORITHM } from '../core/algorithms/index.js'
import { type Overrides, windowMsOf } from './overrides.js'
import type { RuleOptions } from './policy.js'

type Problem = readonly [field: string, value: unknown, fix: string]

/** Throws if a rule's fields, each valid alone, do not go together. `place` is where the user wrote it. */
export function refuseConflicts(options: RuleOptions, overrides: Overrides | undefined, place: string): void {
  const refuse = (at: string, [field, value, fix]: Problem) => invalid(within(at, field), value, fix)
  const { limit, window, burst } = options
  const problem = fieldProblem(options) ?? quotaProblem(options, limit, windowMsOf(window!), burst)
  if (problem) throw refuse(place, problem)

  // Hundreds of routes may inherit thousands of overrides, and most lists have nothing that could conflict.
  if (!overrides || !(burst || overrides.hasBursts || overrides.windowsMs.has(MONTH))) return
  const windowMs = windowMsOf(window!)
  overrides.quotas.forEach((quota, i) => {
    const found = quotaProblem(options, quota.limit, quota.windowMs ?? windowMs, quota.burst ?? burst)
    if (found) throw refuse(within(within(place, 'overrides'), i), found)
  })
}

function fieldProblem(options: RuleOptions): Problem | undefined {
  const { algorithm, maxDelay, scope, blockFor } = options
  const missing = (['limit', 'window'] as const).find((field) => options[field] === undefined)
  if (missing) return [missing, undefined, 'a new rule needs a limit and a window']
  if (maxDelay !== undefined && algorithm !== 'leaky-bucket') {
    return ['maxDelay', maxDelay, "only algorithm 'leaky-bucket' makes requests wait"]
  }
  const counting = (['fixedCost', 'count', 'blockFor'] as const).find((field) => options[field] !== undefined)
  if (counting && algorithm === 'concurrency')
    return [counting, options[counting], 'it does not apply to concurrency']
  if (scope === 'leased' && (algorithm === 'concurrency' || algorithm === 'leaky-bucket' || blockFor)) {
    return ['scope', scope, 'queues, concurrency and lockouts need Redis to see each request']
  }
  return undefined
}

function quotaProblem(
  { algorithm = DEFAULT_ALGORITHM }: RuleOptions,
  limit: unknown,
  windowMs: number,
  burst: number | undefined,
): Problem | undefined {
  if (windowMs === MONTH && algorithm !== 'fixed-window') {
    return ['window', 'month', "calendar months need algorithm 'fixed-window'; or use '30d'"]
  }
  if (burst === undefined) return undefined
  if (algorithms[algorithm].family !== 'bucket') {
    return ['burst', burst, "only 'token-bucket', 'gcra' and 'leaky-bucket' have one; set `algorithm`"]
  }
  if (typeof limit === 'number' && limit > 0 && (burst * windowMs) / limit > MAX_REFILL_MS) {
    return ['burst', burst, 'at this rate it would take over 100 years to refill']
  }
  return undefined
}
