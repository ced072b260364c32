import { MAX_DURATION_MS } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import { type UpstreamHeaders, upstreamWaitMs } from '../base/upstream.js'
import { isMapping } from '../base/validation.js'
import type { Check } from '../core/check.js'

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

/** The checks of a call that hold up the fewest other callers when they are blocked. */
export function narrowest(checks: readonly Check[]): Check[] {
  const enforced = checks.filter(({ counter }) => !counter.dryRun)
  const most = Math.max(...enforced.map(({ counter }) => counter.by.length))
  return enforced.filter(({ counter }) => counter.by.length === most)
}
