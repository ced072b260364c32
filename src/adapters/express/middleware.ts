import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Request, Response } from 'express'
import { fields, isMapping, validate } from '../../base/validation.js'
import { decodePath, methodOf } from '../../http/endpoint.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import { LazySubject } from '../../http/lazy-subject.js'
import { type HttpOptions, httpFields } from '../../http/options.js'
import type { RequestState } from '../../http/subjects.js'
import { UnservedKeys } from '../../http/unserved-keys.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import { Addresses } from '../shared/addresses.js'
import { express, trustProxy } from '../shared/express-platform.js'
import { type Next, NodeResponder } from '../shared/node-responder.js'
import { servedBy } from './app-map.js'
import { Binding } from './binding.js'
import type { App } from './layers.js'
import { ExpressRoutes, withSingleSlashes } from './routes.js'

declare global {
  namespace Express {
    interface Request {
      /** What the limiters so far have decided about this request. */
      rateLimit?: Decision
    }
  }
}

export type RateLimitOptions = HttpOptions<Request, Response>

/** It asks only for Node's own request, so that a route's handlers keep the types of their parameters. */
export interface RateLimitMiddleware {
  (req: IncomingMessage, res: ServerResponse, next: (error?: unknown) => void): void
  readonly limiter: Limiter<Request>
}

const optionsSchema = fields(httpFields)

const NOT_EXPRESS =
  "headgate: this request is not Express's; use 'headgate/node' for (req, res, next) elsewhere"

/** A URL that is its own path, so that it need not be parsed. */
const PLAIN_PATH = /^\/[\w./-]*$/

/**
 * Rate-limiting middleware for Express 4 and 5.
 * @example
 * app.use(rateLimit({ redis, limit: 100, window: '1m' }))
 * app.post('/signup', rateLimit({ redis, limit: 5, window: '1h' }), handler)
 */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  refuseMisuse(options)
  validate(optionsSchema, options, 'the options')
  const httpLimiter = new HttpLimiter(options)
  const { engine } = httpLimiter
  const { policy } = engine
  const addresses = new Addresses(trustProxy, engine.log, options)
  const responder = new NodeResponder(express, httpLimiter)
  const limiter = httpLimiter.limiter(beginInHandler, (rule) => binding.requireBound(rule))
  const binding: Binding = new Binding(middleware, limiter, engine, Boolean(options.redis))
  const routes = new ExpressRoutes(limiter)
  const unservedKeys = new UnservedKeys(engine.log)

  function middleware(req: Request, res: Response, next: Next): void {
    if (httpLimiter.hasCounted(req.rateLimit)) {
      next()
      return
    }
    const ip = addresses.of(req, req)
    if (ip === undefined) res.destroy()
    else if (policy.loading) policy.loading.then(() => admit(req, res, ip, next)).catch(next)
    else admit(req, res, ip, next)
  }

  function admit(req: Request, res: Response, ip: string, next: Next): void {
    const { app } = req
    if (typeof app?.enabled !== 'function') throw new TypeError(NOT_EXPRESS)
    const path = pathOf(req)
    let apps: App[]
    try {
      apps = binding.appsOf(app as unknown as App, req, path)
    } catch (error) {
      // Thrown, it would end the process when the app calls this from an async function on Express 4.
      next(error as Error)
      return
    }
    if (policy.current.table) unservedKeys.check(policy.current, () => servedBy(apps[0]!))
    responder.runStage(begin(req, ip, path, apps), 0, res, next)
  }

  function begin(req: Request, ip: string, path: string, apps: App[]): RequestState<Request> {
    const { method } = req
    const { current } = policy
    if (!current.table && !current.readsPaths) {
      const subject = LazySubject.of(ip, methodOf(method), () =>
        routes.endpointOf(apps, method, path, undefined),
      )
      return httpLimiter.beginWith(req, subject, current.base)
    }
    const endpoint = routes.endpointOf(apps, method, path, current.table)
    const subject = { ip, endpoint, method: methodOf(method) }
    if (current.readsPaths) current.notePath(subject, decodePath(withSingleSlashes(apps, path)))
    return httpLimiter.beginWith(req, subject, current.planFor(endpoint))
  }

  function beginInHandler(req: Request): RequestState<Request> {
    const apps = binding.appsInHandler(req.app as unknown as App, req)
    return begin(req, addresses.recall(req, req, req.rateLimit), pathOf(req), apps)
  }

  return Object.assign(middleware, { limiter }) as unknown as RateLimitMiddleware
}

function refuseMisuse(options: unknown): void {
  if (!isMapping(options)) return
  if ('socket' in options)
    throw new TypeError('headgate: call it to get the middleware: app.use(rateLimit())')
  if ('addHook' in options)
    throw new TypeError("headgate: this is for Express; register 'headgate/fastify' instead")
}

/** As the router will see it, after any rewriting. */
function pathOf(req: Request): string {
  const { baseUrl, url } = req
  const path = PLAIN_PATH.test(url) ? url : req.path
  return baseUrl && path === '/' ? baseUrl : baseUrl + path
}
