import type { IncomingMessage, ServerResponse } from 'node:http'
import { LENIENT, mayHaveManyPaths, pathOfUrl, pathsOfUrl } from '../../http/endpoint.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import type { HttpOptions } from '../../http/options.js'
import type { RequestState } from '../../http/subjects.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import { Addresses } from '../shared/addresses.js'
import { validateNamed } from '../shared/named-options.js'
import { type NodeFramework, plainNode } from '../shared/node-framework.js'
import { type Next, NodeResponder } from '../shared/node-responder.js'
import { proxiedOptionsSchema, proxySettingOf, type TrustProxyOption } from '../shared/trust-proxy.js'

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
  validateNamed(proxiedOptionsSchema, options)
  const httpLimiter = new HttpLimiter(options)
  const { engine } = httpLimiter
  const addresses = new Addresses(proxySettingOf(options), engine.log, options)
  const responder = new NodeResponder(node, httpLimiter)
  engine.policy.useDialect(LENIENT)

  /** The request once for each of its paths that the policy can tell apart. Nothing says which the app will serve. */
  function readingsOf(req: IncomingMessage, ip: string): RequestState<IncomingMessage>[] {
    const all = pathsOfUrl(urlOf(req)).map((path) => httpLimiter.begin({ ...arrivalOf(req, ip), path }))
    if (engine.policy.current.readsPaths) return all
    return [...new Map(all.map((reading) => [reading.subject.endpoint, reading])).values()]
  }

  /** Admits a request only if each of its readings is admitted. */
  function runReadings(req: IncomingMessage, ip: string, res: ServerResponse, next: Next): void {
    const { loading } = engine.policy
    if (loading) {
      loading.then(() => runReadings(req, ip, res, next)).catch(next)
      return
    }
    const readings = readingsOf(req, ip)
    function runNext(error?: Error): void {
      const reading = readings.shift()
      if (error) next(error)
      else if (reading) responder.runStage(reading, 0, res, runNext)
      else next()
    }
    runNext()
  }

  function middleware(req: IncomingMessage, res: ServerResponse, next: Next): void {
    const ip = addresses.of(req, req)
    if (ip === undefined) req.destroy()
    else if (!mayHaveManyPaths(urlOf(req))) responder.run(arrivalOf(req, ip), res, next)
    else if (httpLimiter.hasCounted(req.rateLimit)) next()
    else runReadings(req, ip, res, next)
  }

  const limiter = httpLimiter.limiter((req) => {
    const ip = addresses.recall(req, req, req.rateLimit)
    if (!mayHaveManyPaths(urlOf(req))) return httpLimiter.begin(arrivalOf(req, ip))
    // A method acts on one endpoint.
    const readings = readingsOf(req, ip)
    return readings.find(({ plan }) => plan.rules.length > 0) ?? readings[0]!
  })
  return Object.assign(middleware, { limiter })
}

/** Connect takes the mount path off `url`. */
const urlOf = (req: IncomingMessage) => (req as { originalUrl?: string }).originalUrl ?? req.url!

function arrivalOf(req: IncomingMessage, ip: string) {
  return { req, ip, method: req.method!, path: () => pathOfUrl(urlOf(req)) }
}
