import type { Context, MiddlewareHandler, Next } from 'hono'
import { matchedRoutes } from 'hono/route'
import { HttpLimiter } from '../../http/http-limiter.js'
import type { HttpOptions } from '../../http/options.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import { Addresses } from '../shared/addresses.js'
import { validateNamed } from '../shared/named-options.js'
import { proxiedOptionsSchema, proxySettingOf, type TrustProxyOption } from '../shared/trust-proxy.js'
import { follow } from '../shared/web-handler.js'
import { refusalOf, withQuota } from '../shared/web-response.js'
import { messageOf, outgoingOf } from './runtimes.js'

declare module 'hono' {
  interface ContextVariableMap {
    /** What the limiters so far have decided about this request. */
    rateLimit: Decision | undefined
  }
}

/** Your functions get the context. `onLimit` and `isFailure` get the `Response` after it. */
export interface RateLimitOptions extends HttpOptions<Context, Response>, TrustProxyOption {}

export interface RateLimitMiddleware extends MiddlewareHandler {
  readonly limiter: Limiter<Context>
}

/**
 * Rate-limiting middleware for Hono 4 and 5.
 * @example
 * app.use(rateLimit({ redis, name: 'api', limit: 100, window: '1m' }))
 */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  validateNamed(proxiedOptionsSchema, options)
  const httpLimiter = new HttpLimiter(options)
  const { engine } = httpLimiter
  const addresses = new Addresses(proxySettingOf(options), engine.log, options)

  async function middleware(c: Context, next: Next): Promise<void> {
    const earlier = c.get('rateLimit')
    if (httpLimiter.hasCounted(earlier)) return next()
    const message = messageOf(c)
    const ip = addresses.of(message, message)
    if (ip === undefined) return drop(c)
    const request = c.req.raw
    const result = await httpLimiter.check(arrivalOf(c, ip), earlier)
    c.set('rateLimit', result.decision)

    if (result.refusal) {
      if (result.refusal.closes && outgoingOf(c)) return drop(c)
      // On the context too, for the responses that `onLimit` or an error handler makes with it.
      c.status(result.refusal.status as 429)
      for (const name in result.headers) c.header(name, result.headers[name])
      // Hono keeps the headers of earlier middleware, such as CORS, only from a response that exists already.
      void c.res
      const refusal = await refusalOf(result, c)
      // Setting `c.res` copies the context's headers over the response's, so ours must give way first.
      for (const name in result.headers) {
        if (c.res.headers.get(name) === result.headers[name])
          c.header(name, refusal.headers.get(name) ?? undefined)
      }
      c.res = refusal
      return
    }

    const decision = () => c.get('rateLimit')
    const handle = () => next().then(() => withQuota(c.res, result, decision()))
    const isFollowed = result.finish || result.delayMs > 0
    const response = await (isFollowed
      ? follow(result, { request, outgoing: outgoingOf(c), decision, handle })
      : handle())
    if (response === c.res) return
    // Otherwise Hono would copy the old response's headers over the new one's.
    c.res = undefined
    c.res = response
  }

  const limiter = httpLimiter.limiter((c) => {
    const message = messageOf(c)
    return httpLimiter.begin(arrivalOf(c, addresses.recall(message, message, c.get('rateLimit'))))
  })
  return Object.assign(middleware, { limiter })
}

function arrivalOf(c: Context, ip: string) {
  return { req: c, ip, method: c.req.method, path: c.req.path, pattern: patternOf(c) }
}

/** Hono lists middleware among the routes that match. As in Hono itself, a function that takes no `next` is a handler. */
function patternOf(c: Context): string | undefined {
  const ahead = matchedRoutes(c).slice(c.req.routeIndex)
  return (ahead.find(({ handler }) => handler.length < 2) ?? ahead.find(({ method }) => method !== 'ALL'))
    ?.path
}

function drop(c: Context): void {
  outgoingOf(c)?.destroy()
  c.res = new Response(null, { status: 400 })
}
