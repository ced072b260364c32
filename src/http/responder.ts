import { parseDuration } from '../base/duration.js'
import type { Check } from '../core/store.js'
import { type Decision, tightestOf } from '../limiter/decision.js'
import type { Framework, HttpRequest, Next } from './framework.js'
import { HEADER_NAMES, quotaHeaders } from './headers.js'
import type { HttpOptions } from './options.js'

type Reason = NonNullable<Decision['reason']>

const refusal = (statusCode: number, error: string, message: string) => ({
  statusCode,
  /** The JSON body, still open for more fields. */
  start: JSON.stringify({ statusCode, error, message }).slice(0, -1),
})

const REFUSALS: Readonly<Record<Reason, ReturnType<typeof refusal>>> = {
  limit: refusal(429, 'Too Many Requests', 'Rate limit exceeded.'),
  blocked: refusal(429, 'Too Many Requests', 'Too many attempts: locked out for now.'),
  'too-costly': refusal(429, 'Too Many Requests', 'This request costs more than the limit can ever allow.'),
  forbidden: refusal(403, 'Forbidden', 'Access is denied.'),
  'store-error': refusal(503, 'Service Unavailable', 'The rate limiter is unavailable.'),
}

/** Turns decisions into headers and responses. */
export class Responder<Req extends HttpRequest, Res> {
  readonly #writeQuota: (res: Res, checks: readonly Check[]) => void
  readonly #now: () => number
  readonly #jitterMs: number

  constructor(
    private readonly framework: Framework<Req, Res>,
    private readonly options: HttpOptions<Req, Res>,
  ) {
    this.#now = options.clock ?? (() => Date.now())
    this.#jitterMs = parseDuration(options.retryJitter) ?? 0
    this.#writeQuota = quotaHeaders(options.headers ?? 'x-ratelimit', framework.setHeader, this.#now)
  }

  /** Something else, such as a timeout, may have answered while Redis was asked. */
  #isOpen(res: Res): boolean {
    return !this.framework.raw(res).headersSent
  }

  writeQuota(res: Res, checks: readonly Check[]): void {
    if (this.#isOpen(res)) this.#writeQuota(res, checks)
  }

  removeQuota(res: Res): void {
    if (!this.#isOpen(res)) return
    for (const name of HEADER_NAMES) this.framework.removeHeader(res, name)
  }

  /** Answers a denied request. `next` is only for an error of `onLimit`. */
  refuse(req: Req, res: Res, decision: Decision, checks: readonly Check[], next: Next): void {
    const { framework, options } = this
    const { statusCode, start } = REFUSALS[decision.reason!]
    const response = statusCode === 429 ? tightestOf(checks)!.counter.options.response : undefined
    if (!this.#isOpen(res)) return
    if (response === 'close') {
      framework.raw(res).destroy()
      return
    }
    if (response === 'silent') {
      this.removeQuota(res)
      framework.setStatus(res, 200)
      framework.send(res, undefined)
      return
    }

    framework.setStatus(res, statusCode)
    if (statusCode === 429) this.#writeQuota(res, checks)
    let body = start
    if (decision.retryAfterMs !== undefined)
      body += `,"retryAfter":${this.#writeRetryAfter(res, decision.retryAfterMs)}`
    if (decision.rule !== undefined) body += `,"rule":${JSON.stringify(decision.rule)}`
    body += '}'
    if (options.onLimit && statusCode === 429) this.#delegate(req, res, decision, body).catch(next)
    else this.#sendJson(res, body)
  }

  /** Returns the wait in whole seconds. */
  #writeRetryAfter(res: Res, retryAfterMs: number): number {
    const waitMs = retryAfterMs + Math.floor(Math.random() * this.#jitterMs)
    const seconds = Math.ceil(waitMs / 1000)
    const asDate = this.options.retryAfter === 'date'
    const value = asDate
      ? new Date(Math.ceil((this.#now() + waitMs) / 1000) * 1000).toUTCString()
      : String(seconds)
    this.framework.setHeader(res, 'retry-after', value)
    return seconds
  }

  async #delegate(req: Req, res: Res, decision: Decision, defaultBody: string): Promise<void> {
    const wasSent = this.#watchSend(res)
    let body = this.options.onLimit!(req, res, decision)
    if (body === res) return
    body = await body
    if (body === res || wasSent()) return
    if (body === undefined) this.#sendJson(res, defaultBody)
    else this.framework.send(res, body)
  }

  /** Returns a function that tells whether `res` has been given an answer since. */
  #watchSend(res: Res): () => boolean {
    const methods = res as Record<string, (...args: unknown[]) => unknown>
    let sent = false
    for (const name of this.framework.slowSenders) {
      const method = methods[name]!
      methods[name] = (...args) => {
        sent = true
        return method.apply(res, args)
      }
    }
    return () => sent || this.framework.raw(res).headersSent
  }

  /** As text, since a route's response schema would strip fields from an object. */
  #sendJson(res: Res, body: string): void {
    this.framework.setHeader(res, 'content-type', 'application/json; charset=utf-8')
    this.framework.send(res, body)
  }
}
