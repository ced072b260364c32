import type { IncomingMessage, ServerResponse } from 'node:http'
import { fields } from '../../base/validation.js'
import { LENIENT, pathOfUrl } from '../../http/endpoint.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import { type HttpOptions, httpFields } from '../../http/options.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import { Addresses } from '../shared/addresses.js'
import { validateNamed } from '../shared/named-options.js'
import { type NodeFramework, plainNode } from '../shared/node-framework.js'
import { NodeResponder } from '../shared/node-responder.js'
import { proxySettingOf, type TrustProxyOption, trustProxyField } from '../shared/trust-proxy.js'

declare module 'http' {
  interface IncomingMessage {
    /** What the limiters so far have decided about this request. */
    rateLimit?: Decision
  }
}

export interface RateLimitOptions<Req = IncomingMessage, Res = ServerResponse>
  extends HttpOptions<Req, Res>,
    TrustProxyOption {}

/** It calls `next()` for a request that may pass, and `next(error)` if one of your functions fails. */
export interface RateLimitMiddleware<Req = IncomingMessage, Res = ServerResponse> {
  (req: Req, res: Res, next: (error?: Error) => void): void
  readonly limiter: Limiter<Req>
}

const optionsSchema = fields({ ...httpFields, ...trustProxyField })

const node: NodeFramework<IncomingMessage, ServerResponse> = {
  ...plainNode,
  // For a WebSocket handshake, Socket.IO passes a stand-in with few methods. Its socket closes and ends in its place.
  raw: (res) => ('destroy' in res ? res : ((res as { socket?: ServerResponse }).socket ?? res)),
  send(res, body) {
    const isBytes = body === undefined || typeof body === 'string' || body instanceof Uint8Array
    if (body !== undefined && !res.getHeader('content-type'))
      res.setHeader('content-type', `${isBytes ? 'text/plain' : 'application/json'}; charset=utf-8`)
    res.end(isBytes ? body : JSON.stringify(body))
  },
}

/**
 * Rate-limiting middleware for node:http, node:http2, Connect, and whatever else takes `(req, res, next)`.
 * @example
 * const limit = rateLimit({ redis, name: 'api', limit: 100, window: '1m' })
 * createServer((req, res) => limit(req, res, (error) => (error ? fail(res) : handle(req, res))))
 */
export function rateLimit<Req extends object = IncomingMessage, Res extends object = ServerResponse>(
  options?: RateLimitOptions<Req, Res>,
): RateLimitMiddleware<Req, Res>
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  validateNamed(optionsSchema, options)
  const httpLimiter = new HttpLimiter(options)
  const { engine } = httpLimiter
  const addresses = new Addresses(proxySettingOf(options), engine.log, options)
  const responder = new NodeResponder(node, httpLimiter)
  engine.policy.useDialect(LENIENT)

  function arrivalOf(req: IncomingMessage, ip: string) {
    // Connect takes the mount path off `url`.
    const path = () => pathOfUrl((req as { originalUrl?: string }).originalUrl ?? req.url!)
    return { req, ip, method: req.method!, path }
  }

  function middleware(req: IncomingMessage, res: ServerResponse, next: (error?: Error) => void): void {
    const ip = addresses.of(req, req)
    if (ip === undefined) req.destroy()
    else responder.run(arrivalOf(req, ip), res, next)
  }

  const limiter = httpLimiter.limiter((req) =>
    httpLimiter.begin(arrivalOf(req, addresses.recall(req, req, req.rateLimit))),
  )
  return Object.assign(middleware, { limiter })
}
