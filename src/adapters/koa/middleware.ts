import type { ServerResponse } from 'node:http'
import type { Context, Next, Response } from 'koa'
import { shortLived } from '../../base/short-lived.js'
import { decodePath, LENIENT } from '../../http/endpoint.js'
import { NO_QUOTA_HEADERS } from '../../http/headers.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import type { HttpOptions } from '../../http/options.js'
import { UnservedKeys } from '../../http/unserved-keys.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import { Addresses } from '../shared/addresses.js'
import { validateNamed } from '../shared/named-options.js'
import type { NodeFramework } from '../shared/node-framework.js'
import { NodeResponder } from '../shared/node-responder.js'
import { setDefaultStatus } from '../shared/thrown.js'
import { proxiedOptionsSchema, proxySettingOf, type TrustProxyOption } from '../shared/trust-proxy.js'
import { patternOf, servedBy } from './routes.js'

declare module 'koa' {
  interface DefaultState {
    /** What the limiters so far have decided about this request. */
    rateLimit?: Decision
  }
}

/** Your functions get `ctx`. `onLimit` and `isFailure` get `ctx.response` after it. */
export interface RateLimitOptions extends HttpOptions<Context, Response>, TrustProxyOption {}

export interface RateLimitMiddleware {
  (ctx: Context, next: Next): Promise<void>
  readonly limiter: Limiter<Context>
}

const koa: NodeFramework<Context, Response> = {
  holderOf: (ctx) => ctx.state,
  raw: (response) => response.res as ServerResponse,
  setStatus(response, status) {
    response.status = status
  },
  setHeader: (response, name, value) => void response.res.setHeader(name, value),
  removeHeader: (response, name) => response.res.removeHeader(name),
  send(response, body) {
    // Koa turns no body into a 204.
    response.body = body ?? ''
    if (body === undefined) response.remove('content-type')
  },
  hasBody: (response) => response.body !== undefined,
  prepareError: (error, response) => setDefaultStatus(error, 'status', response.status),
}

/**
 * Rate-limiting middleware for Koa 2, 3 and 4.
 * @example
 * app.use(rateLimit({ redis, name: 'api', limit: 100, window: '1m' }))
 */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  validateNamed(proxiedOptionsSchema, options)
  const httpLimiter = new HttpLimiter(options)
  const { engine } = httpLimiter
  // Not `ctx.ip`, which under `app.proxy` is whatever the client wrote first.
  const addresses = new Addresses(proxySettingOf(options), engine.log, options)
  const responder = new NodeResponder(koa, httpLimiter)
  const unservedKeys = new UnservedKeys(engine.log)
  engine.policy.useDialect(LENIENT)

  function middleware(ctx: Context, next: Next): Promise<void> {
    const { req } = ctx
    const ip = addresses.of(req, req)
    if (ip === undefined) return Promise.resolve(void ctx.res.destroy())
    unservedKeys.check(engine.policy.current, () => servedBy(ctx))
    return new Promise<void>((resolve, reject) => {
      const arrival = arrivalOf(ctx, ip)
      responder.run(arrival, ctx.response, (error) => (error ? reject(error) : resolve(next())), resolve)
    }).catch((error: unknown) => {
      keepOurHeaders(ctx)
      throw error
    })
  }

  const limiter = httpLimiter.limiter((ctx) =>
    httpLimiter.begin(arrivalOf(ctx, addresses.recall(ctx.req, ctx.req, ctx.state.rateLimit))),
  )
  return Object.assign(middleware, { limiter })
}

function arrivalOf(ctx: Context, ip: string) {
  const { method, path } = ctx
  if (!path.includes('%')) return { req: ctx, ip, method, path, pattern: () => patternOf(ctx, method, path) }
  const pattern = patternOf(ctx, method, path)
  // Only the parameters of a route are decoded.
  return { req: ctx, ip, method, path: pattern ? decodePath(path) : path, pattern }
}

/**
 * Koa's own error handler drops every header but those that the error names. The error names ours only while
 * that handler runs, since an app may throw one error for many requests.
 */
function keepOurHeaders(ctx: Context): void {
  const { onerror } = ctx
  ctx.onerror = shortLived((error: unknown) => {
    if (!(error instanceof Error)) return onerror.call(ctx, error)
    const own = Reflect.get(error, 'headers')
    Reflect.set(error, 'headers', { ...own, ...ourHeadersOn(ctx) })
    onerror.call(ctx, error)
    Reflect.set(error, 'headers', own)
  })
}

function ourHeadersOn({ res, state }: Context) {
  const isRefused = state.rateLimit?.allowed === false
  const names = [...Object.keys(NO_QUOTA_HEADERS), ...(isRefused ? ['retry-after', 'cache-control'] : [])]
  return Object.fromEntries(
    names.filter((name) => res.hasHeader(name)).map((name) => [name, res.getHeader(name)]),
  )
}
