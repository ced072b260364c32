import { MAX_DURATION_MS } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import { type UpstreamHeaders, upstreamWaitMs } from '../base/upstream.js'
import { isMapping } from '../base/validation.js'
import type { Check } from '../core/check.js'
import type { CompiledPolicy } from '../policy/compile.js'
import type { Question } from './engine.js'

/** A response from `fetch`, node:http, undici, axios or the like. */
export interface UpstreamResponse {
  readonly status?: number | undefined
  readonly statusCode?: number | undefined
  readonly headers: UpstreamHeaders | object
}

export function waitMsOf(response: UpstreamResponse): number {
  if (!isMapping(response) || !isMapping(response.headers)) {
    throw invalid('the response', response, 'pass a Response, or an object with its `status` and `headers`')
  }
  const { statusCode, status = statusCode, headers } = response as UpstreamResponse
  return Math.min(upstreamWaitMs(status, headers as UpstreamHeaders), MAX_DURATION_MS)
}

/** The checks to block, under those of a call's rules that hold up the fewest other callers. It needs no limit. */
export function checksToHold(policy: CompiledPolicy, { subject, attributes, plan }: Question): Check[] {
  if (policy.deniesOrExempts(attributes)) return []
  const targets = plan.rules.flatMap((rule) => {
    // Under a plain plan, a string subject comes without attributes, and only its key can rule it out.
    if (rule.options.dryRun || (!plan.plain && rule.applies?.(attributes) === false)) return []
    const key = rule.keyOf(typeof subject === 'string' ? subject : attributes)
    return key === undefined ? [] : [{ rule, key }]
  })
  const most = Math.max(...targets.map(({ rule }) => rule.by.length))
  return targets.flatMap(({ rule, key }) => (rule.by.length === most ? rule.checkAll(key) : []))
}
