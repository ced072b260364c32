import { parseDuration } from '../base/duration.js'
import type { Outcome } from '../core/outcome.js'
import { type Decision, tightestOf } from '../limiter/decision.js'
import { sendsBody } from '../policy/responses.js'
import { ruleOf } from '../policy/rule.js'
import { NO_QUOTA_HEADERS } from './headers.js'
import type { HttpOptions } from './options.js'
import type { HeaderChanges, Refusal, Result } from './result.js'

/** The content type of a refusal's body. */
export const JSON_TYPE = 'application/json; charset=utf-8'

const answer = (statusCode: number, error: string, message: string) => ({
  status: statusCode,
  /** The JSON body, still open for more fields. */
  bodyStart: JSON.stringify({ statusCode, error, message }).slice(0, -1),
})

const ANSWERS: Readonly<Record<NonNullable<Decision['reason']>, ReturnType<typeof answer>>> = {
  limit: answer(429, 'Too Many Requests', 'Rate limit exceeded.'),
  blocked: answer(429, 'Too Many Requests', 'Too many attempts: locked out for now.'),
  'too-costly': answer(429, 'Too Many Requests', 'This request costs more than the limit can ever allow.'),
  forbidden: answer(403, 'Forbidden', 'Access is denied.'),
  'store-error': answer(503, 'Service Unavailable', 'The rate limiter is unavailable.'),
}

/** A refusal is for one client. CDNs obey the last two fields in preference to `Cache-Control`. */
const NOT_CACHED: HeaderChanges = {
  'cache-control': 'no-store',
  'cdn-cache-control': undefined,
  'surrogate-control': undefined,
}
const SILENT: HeaderChanges = { ...NOT_CACHED, ...NO_QUOTA_HEADERS }

function refused<Req, Res>(
  decision: Decision,
  headers: HeaderChanges,
  refusal: Refusal<Req, Res>,
): Result<Req, Res> {
  return { decision, headers, refusal, delayMs: 0, holdsSlot: false, awaitsStatus: false, finish: undefined }
}

/** Makes the response to a denied request. */
export class Refusals<Req, Res> {
  readonly #jitterMs: number

  constructor(
    private readonly options: Pick<HttpOptions<Req, Res>, 'onLimit' | 'retryAfter' | 'retryJitter'>,
    private readonly quotaHeaders: (outcomes: readonly Outcome[]) => HeaderChanges,
    private readonly now: () => number,
  ) {
    this.#jitterMs = parseDuration(options.retryJitter) ?? 0
  }

  resultOf(decision: Decision, outcomes: readonly Outcome[]): Result<Req, Res> {
    const { status, bodyStart } = ANSWERS[decision.reason!]
    const rule = status === 429 ? ruleOf(tightestOf(outcomes)!).options : undefined
    if (rule && !sendsBody(rule)) {
      const closes = rule.response === 'close'
      const refusal = { status: closes ? status : 200, body: undefined, closes, onLimit: undefined }
      return refused(decision, SILENT, refusal)
    }

    const headers: Record<string, string | undefined> = Object.assign(
      {},
      NOT_CACHED,
      rule && this.quotaHeaders(outcomes),
    )
    let body = bodyStart
    if (decision.retryAfterMs !== undefined) {
      const waitMs = decision.retryAfterMs + Math.floor(Math.random() * this.#jitterMs)
      headers['retry-after'] = this.#retryAfter(waitMs)
      body += `,"retryAfter":${Math.ceil(waitMs / 1000)}`
    }
    if (decision.rule !== undefined) body += `,"rule":${JSON.stringify(decision.rule)}`
    const refusal = {
      status,
      body: `${body}}`,
      closes: false,
      onLimit: rule && (rule.onLimit ?? this.options.onLimit),
    }
    return refused(decision, headers, refusal)
  }

  #retryAfter(waitMs: number): string {
    if (this.options.retryAfter !== 'date') return String(Math.ceil(waitMs / 1000))
    return new Date(Math.ceil((this.now() + waitMs) / 1000) * 1000).toUTCString()
  }
}
