import type { IncomingMessage } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import {
  type ExecutionContext,
  HttpException,
  IntrinsicException,
  type NestInterceptor,
} from '@nestjs/common'
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js'
import { tap } from 'rxjs'
import { shortLived } from '../../base/short-lived.js'
import { methodOf } from '../../http/endpoint.js'
import type { HttpLimiter } from '../../http/http-limiter.js'
import type { Result } from '../../http/result.js'
import type { RequestState } from '../../http/subjects.js'
import { changeHeaders } from '../shared/node-framework.js'
import type { NestAddresses } from './addresses.js'
import { originOf } from './clients.js'
import type { Handler } from './handlers.js'
import type { Platform } from './platforms.js'
import { AFTER_GUARDS, BEFORE_GUARDS, type Staged } from './stages.js'

/** The results of each call so far, by its arguments: they are all that its guards and interceptors share. */
const calls = new WeakMap<object, Result<unknown, unknown>[]>()

/** Limits GraphQL resolvers and gateway messages. One request carries many, so nothing is kept on it. */
export class CallLimiter {
  constructor(
    private readonly httpLimiter: HttpLimiter<unknown, unknown>,
    /** Undefined in an app without an HTTP server. */
    private readonly platform: Platform | undefined,
    private readonly addresses: NestAddresses,
  ) {}

  /** Decides the first stage, and leaves the second on the context. */
  admit(context: Staged, handler: Handler): boolean | Promise<boolean> {
    // Nest 12 gives a gateway the global guards as well as its own.
    if (calls.has(context.getArgs())) return true
    calls.set(context.getArgs(), [])
    const { req, res, handshake } = originOf(context)
    const ip = handshake ? this.addresses.ofHandshake(handshake) : this.addresses.ofRequest(req)
    if (ip === undefined) return false
    const endpoint = handler.operation
    const subject = { ip, endpoint, method: methodOf(req.method ?? 'GET') }
    const plan = handler.planAt(endpoint, this.httpLimiter.engine.policy)
    const state = this.httpLimiter.beginWith(req, subject, plan, [context])
    if (state.stages[AFTER_GUARDS])
      context.afterGuards = shortLived(() => this.#run(state, AFTER_GUARDS, context, res))
    return state.stages[BEFORE_GUARDS] ? this.#run(state, BEFORE_GUARDS, context, res) : true
  }

  /** Starts a request that is passed to `RateLimitService` in an app without routes, such as a gateway's handshake. */
  recall(given: unknown): RequestState {
    const req = given as IncomingMessage
    const ip = this.addresses.recall(req, undefined)
    const moreArguments = [new ExecutionContextHost([req])]
    return this.httpLimiter.begin({ req, moreArguments, ip, method: req.method ?? 'GET', path: '' })
  }

  async #run(state: RequestState, stage: number, context: ExecutionContext, res: unknown): Promise<boolean> {
    const results = calls.get(context.getArgs())!
    // When one of the app's guards rejects a call, no interceptor runs.
    state.mayEndUnseen = stage === BEFORE_GUARDS
    const result = await this.httpLimiter.decide(state, stage, results.at(-1)?.decision)
    results.push(result)
    const framework = this.platform?.framework
    if (res && framework && !framework.raw(res).headersSent) changeHeaders(framework, res, result.headers)
    if (result.refusal) {
      finish(context, result.refusal.status)
      throw await errorOf(result.refusal.body, context)
    }
    if (result.delayMs > 0) await sleep(result.delayMs)
    return true
  }
}

/** Frees a call's slots when it ends, and settles the rules that count only some outcomes. */
export const endOfCalls: NestInterceptor = {
  intercept(context, next) {
    if (!calls.get(context.getArgs())?.some((result) => result.finish)) return next.handle()
    let result: unknown
    return next.handle().pipe(
      tap({
        next(value) {
          result = value
        },
        complete: () => finish(context, 200, { result }),
        error: (error) =>
          finish(context, error instanceof HttpException ? error.getStatus() : 500, { error }),
        unsubscribe: () => finish(context, undefined),
      }),
    )
  },
}

/** `isFailure` gets the status, with the handler's result or error, in place of a response. */
function finish(context: ExecutionContext, status: number | undefined, outcome = {}): void {
  const results = calls.get(context.getArgs())!.splice(0)
  const answer = status === undefined ? undefined : { status, res: { statusCode: status, ...outcome } }
  for (const result of results) result.finish?.({ answer, decision: results.at(-1)!.decision })
}

const CODES: Readonly<Record<number, string>> = { 403: 'FORBIDDEN', 429: 'RATE_LIMITED', 503: 'UNAVAILABLE' }

/** A rule whose `response` is silent or closes has no body, but a call can only be refused by an error. */
async function errorOf(json: string | undefined, context: ExecutionContext): Promise<Error> {
  const { message, ...fields } = json
    ? JSON.parse(json)
    : { statusCode: 429, message: 'Rate limit exceeded.' }
  const details = { code: CODES[fields.statusCode], ...fields }
  // Not an HttpException, which the Apollo driver would report as an internal error. Nest logs neither.
  if (context.getType() !== 'ws')
    return Object.assign(new IntrinsicException(message), { extensions: details })
  const { WsException } = await import('@nestjs/websockets')
  return new WsException({ status: 'error', message, ...details })
}
