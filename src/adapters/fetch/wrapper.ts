import { fields } from '../../base/validation.js'
import { LENIENT, pathOfUrl } from '../../http/endpoint.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import { type HttpOptions, httpFields } from '../../http/options.js'
import { ONE_STAGE } from '../../http/stages.js'
import { NO_ADDRESS } from '../../http/subjects.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import { validateNamed } from '../shared/named-options.js'
import { follow } from '../shared/web-handler.js'
import { refusalOf, withQuota } from '../shared/web-response.js'

declare global {
  interface Request {
    /** What the limiters so far have decided about this request. */
    rateLimit?: Decision
  }
}

/**
 * Your functions get the handler's arguments: the request, and then `More`. `onLimit` and `isFailure` get the
 * request and the `Response`.
 */
export type RateLimitOptions<Req = Request, More extends unknown[] = never[]> = HttpOptions<
  Req,
  Response,
  More
>

export interface RateLimitWrapper<Req = Request> {
  /** The same handler, behind the limiter. */
  <R extends Req, More extends unknown[], Answer extends Response | undefined>(
    handler: (request: R, ...more: More) => Answer | PromiseLike<Answer>,
  ): (request: R, ...more: More) => Promise<Answer | Response>
  readonly limiter: Limiter<Req>
}

const optionsSchema = fields(httpFields)

/**
 * Rate limiting for handlers that take a `Request` and return a `Response`: Next.js, Bun, Deno.
 * A `Request` has no address, so rules that can count by one need `identify.ip`.
 * @example
 * const limited = rateLimit({ redis, name: 'api', identify: { ip: (request) => request.headers.get('x-real-ip') } })
 * export const POST = limited(async (request) => Response.json({ ok: true }))
 */
export function rateLimit<Req extends Request = Request, More extends unknown[] = never[]>(
  options?: RateLimitOptions<Req, More>,
): RateLimitWrapper<Req>
export function rateLimit(options: RateLimitOptions = {}): RateLimitWrapper {
  validateNamed(optionsSchema, options)
  const httpLimiter = new HttpLimiter<Request, Response>(options, ONE_STAGE, ['endpoint', 'method'])
  httpLimiter.engine.policy.useDialect(LENIENT)

  /** Keeps the handler's other arguments on the request, for when it is passed to the limiter. A WeakMap is slower. */
  const MORE = Symbol('headgate arguments')
  type Seen = Request & { [MORE]?: unknown[] }

  function decide(request: Request, more: unknown[], earlier: Decision | undefined) {
    const state = httpLimiter.engine.policy.loading ? undefined : httpLimiter.begin(arrivalOf(request, more))
    const stage = state?.stages[0]
    // Some servers make the signal when it is first read, and it misses a client that has left before.
    // Making it costs more than all the rest, so it is read only if it may be needed.
    if (!stage || stage.awaitsEnd || stage.mayDelay) void request.signal
    return state
      ? httpLimiter.decide(state, 0, earlier)
      : httpLimiter.check(arrivalOf(request, more), earlier)
  }

  function wrap(handler: (request: Request, ...more: unknown[]) => Response | PromiseLike<Response>) {
    if (typeof handler !== 'function')
      throw new TypeError('headgate: wrap a handler: rateLimit(options)(handler)')
    return async (request: Seen, ...more: unknown[]) => {
      const earlier = request.rateLimit
      if (httpLimiter.hasCounted(earlier)) return handler(request, ...more)
      request[MORE] = more
      const result = await decide(request, more, earlier)
      request.rateLimit = result.decision
      if (result.refusal) return refusalOf(result, request)

      const decision = () => request.rateLimit
      const handle = async () => withQuota(await handler(request, ...more), result, decision())
      return result.finish || result.delayMs > 0 ? follow(result, { request, decision, handle }) : handle()
    }
  }

  const limiter = httpLimiter.limiter((request: Seen) => httpLimiter.begin(arrivalOf(request, request[MORE])))
  return Object.assign(wrap, { limiter }) as RateLimitWrapper
}

function arrivalOf(req: Request, moreArguments: unknown[] | undefined) {
  return { req, moreArguments, ip: NO_ADDRESS, method: req.method, path: () => pathOfUrl(req.url) }
}
