import type { Request, RequestHandler, Response } from 'express'
import type { Decision } from './decision.js'
import { methodOf } from './http/endpoint.js'
import { type App, chainOf, mountsOf, type Route, routeOf } from './http/express-routes.js'
import type { Framework, Next } from './http/framework.js'
import { Gate } from './http/gate.js'
import { type HttpOptions, httpFields } from './http/options.js'
import { EARLY } from './http/stages.js'
import { type Limiter, limiterOn } from './limiter.js'
import { fields, validate } from './policy/validation.js'

declare global {
  namespace Express {
    interface Request {
      /** What the limiters so far have decided about this request. */
      rateLimit?: Decision
    }
  }
}

export type RateLimitOptions = HttpOptions<Request, Response>
export type RateLimitMiddleware = RequestHandler & { readonly limiter: Limiter }

const optionsSchema = fields(httpFields)

const express: Framework<Request, Response> = {
  proxySetting: "Express's 'trust proxy'",
  addressGiven: (req, forwardedFor) =>
    Object.create(req, { headers: { value: { 'x-forwarded-for': forwardedFor } } }).ip,
  raw: (res) => res,
  setHeader: (res, name, value) => res.headersSent || res.setHeader(name, value),
  removeHeader: (res, name) => res.headersSent || res.removeHeader(name),
  send: (res, body) =>
    typeof body === 'string' && res.hasHeader('content-type') ? res.end(body) : res.send(body),
  watchSend: (res) => () => res.headersSent,
}

/** The settings of each middleware's unnamed rules, and how many middleware have had the same. */
const settings = new WeakMap<object, string>()
const made = new Map<string, number>()

/**
 * Rate-limiting middleware for Express 4 and 5.
 * @example
 * app.use(rateLimit({ redis, limit: 100, window: '1m' }))
 * app.post('/signup', rateLimit({ redis, limit: 5, window: '1h' }), handler)
 */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  validate(optionsSchema, options, 'the options')
  const gate = new Gate(express, options, EARLY)
  const { engine } = gate
  const { policy } = engine
  let placed = false
  let usedEarly = false

  function middleware(req: Request, res: Response, next: Next): void {
    if (!placed) place(req.app as unknown as App)
    const ip = gate.addressOf(req)
    if (policy.loading) policy.loading.then(() => admit(req, res, ip, next)).catch(next)
    else admit(req, res, ip, next)
  }

  function admit(req: Request, res: Response, ip: string, next: Next): void {
    const method = methodOf(req.method)
    const route: Route | undefined = req.route
    const own = route?.stack.some((layer) => layer.handle === middleware) ? route : undefined
    const served = routeOf(chainOf(req.app as unknown as App), method, pathOf(req), own)
    const endpoint = served.endpointFor(policy.current.table, req, pathOf)
    gate.pass(gate.visit(req, res, ip, method, endpoint, policy.current.planFor(endpoint)), EARLY, next)
  }

  function place(app: App): void {
    placed = true
    policy.useDialect({
      ignoresCase: !app.enabled('case sensitive routing'),
      ignoresTrailingSlash: !app.enabled('strict routing'),
    })
    engine.context.mount = mountOf(middleware, app) ?? `unseen #${serial}`
    if (usedEarly && unnamed && engine.context.mount && options.redis) {
      engine.log.warn(
        'this limiter was used before its first request told it where it is mounted: give its rule a `name`',
      )
    }
  }

  const unnamed = policy.current.unnamedIdentity
  const serial = made.get(unnamed) ?? 0
  made.set(unnamed, serial + 1)
  settings.set(middleware, unnamed)
  const limiter = limiterOn(engine, () => {
    usedEarly = true
  })
  return Object.assign(middleware, { limiter })
}

export default rateLimit

/** As the router will see it, after any rewriting. */
function pathOf({ baseUrl, path }: Request): string {
  return baseUrl && path === '/' ? baseUrl : baseUrl + path
}

/**
 * Where a middleware is first mounted: its route, and how many equal ones come before it there. That is the same
 * on every server. It is '' for the first in an `app.use`, and undefined for one inside a wrapper.
 */
function mountOf(middleware: object, app: App): string | undefined {
  const mounts = [...mountsOf(app)].filter(
    ([handle]) => settings.get(handle as object) === settings.get(middleware),
  )
  const index = mounts.findIndex(([handle]) => handle === middleware)
  if (index < 0) return
  const place = mounts[index]![1]
  const before = new Set(
    mounts.slice(0, index).flatMap(([handle, other]) => (other === place ? [handle] : [])),
  )
  const parents = chainOf(app).flatMap((each) =>
    each.parent ? [String((each as { mountpath?: unknown }).mountpath)] : [],
  )
  return [...parents, place, before.size || ''].join('')
}
