import type { ServerResponse } from 'node:http'
import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { fields, oneOf, validate } from '../../base/validation.js'
import { methodOf } from '../../http/endpoint.js'
import type { Framework, Next } from '../../http/framework.js'
import { HttpLimiter, type RequestState } from '../../http/http-limiter.js'
import { type HttpOptions, httpFields } from '../../http/options.js'
import { BEFORE_AUTH, EARLY, LATE, type Moment } from '../../http/stages.js'
import type { Decision } from '../../limiter/decision.js'
import { type Limiter, limiterOn } from '../../limiter/limiter.js'
import type { RouteOptions } from '../../policy/policy.js'
import { FastifyRoutes } from './routes.js'

declare module 'fastify' {
  interface FastifyInstance {
    /** The limiter of the nearest `headgate/fastify` registration. */
    limiter: Limiter
  }
  interface FastifyRequest {
    /** What has been decided about this request so far. */
    rateLimit?: Decision
  }
  interface FastifyContextConfig {
    /** `false` exempts the route. */
    rateLimit?: RouteOptions<FastifyRequest, FastifyReply> | false
  }
}

export interface RateLimitOptions extends HttpOptions<FastifyRequest, FastifyReply> {
  /** Decide every rule in this hook, instead of before and after authentication. */
  hook?: 'onRequest' | 'preValidation' | 'preHandler'
}

type Request = FastifyRequest & Record<symbol, RequestState<FastifyRequest, FastifyReply> | null>

const MOMENTS = { onRequest: EARLY, preValidation: BEFORE_AUTH, preHandler: LATE } as const
const optionsSchema = fields({ ...httpFields, hook: oneOf(Object.keys(MOMENTS)) })

const fastify: Framework<FastifyRequest, FastifyReply> = {
  proxySetting: "Fastify's trustProxy",
  addressGiven(request, forwardedFor) {
    const raw = Object.create(request.raw, { headers: { value: { 'x-forwarded-for': forwardedFor } } })
    return Object.create(request, { raw: { value: raw } }).ip
  },
  raw: (reply) => reply.raw as ServerResponse,
  setStatus: (reply, status) => void reply.code(status),
  setHeader: (reply, name, value) => void reply.header(name, value),
  removeHeader: (reply, name) => void reply.removeHeader(name),
  send: (reply, body) => void reply.send(body),
  // Its headers wait for async onSend hooks.
  slowSenders: ['send'],
}

/** For each server, how many limiters with the same unnamed rule have been registered at each prefix. */
const registered = new WeakMap<object, Map<string, number>>()

function mountOf(app: FastifyInstance, identity: string): string {
  const counts = registered.get(app.server) ?? new Map<string, number>()
  const before = counts.get(app.prefix + identity) ?? 0
  registered.set(app.server, counts.set(app.prefix + identity, before + 1))
  return before > 0 ? `${app.prefix} #${before}` : app.prefix
}

const plugin: FastifyPluginAsync<RateLimitOptions> = async (app, options) => {
  validate(optionsSchema, options, 'the options')
  // With Fastify's logging off, its logger has no level and would swallow our warnings.
  const logger = options.logger ?? (app.log.level ? app.log : console)
  const httpLimiter = new HttpLimiter(fastify, { ...options, logger }, options.hook && MOMENTS[options.hook])
  const { engine } = httpLimiter
  const { policy } = engine
  const routes = new FastifyRoutes(app, policy)
  const visitKey = Symbol('headgate visit')
  /** Marks the config of a route whose last preHandler is ours. */
  const hookedKey = Symbol('headgate hooked')
  engine.context.mount = mountOf(app, policy.current.unnamedIdentity)

  if (!Object.hasOwn(app, 'limiter')) app.decorate('limiter', limiterOn(engine))
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined)
  app.decorateRequest(visitKey, null)
  app.addHook('onClose', () => engine.close())

  // Every hook takes a callback: an async one could let a denied request's handler run.
  function admit(request: FastifyRequest, reply: FastifyReply, ip: string, done: Next): void {
    const method = methodOf(request.method)
    const { endpoint, plan } = routes.of(request, method)
    const visit = httpLimiter.visit(request, reply, ip, method, endpoint, plan)
    if (visit.stages[BEFORE_AUTH] || visit.stages[LATE]) (request as Request)[visitKey] = visit
    httpLimiter.pass(visit, EARLY, done)
  }

  const resumeAt = (moment: Moment) => (request: FastifyRequest, _: FastifyReply, done: Next) => {
    const visit = (request as Request)[visitKey]
    if (visit) httpLimiter.pass(visit, moment, done)
    else done()
  }
  const resumeLate = resumeAt(LATE)

  app.addHook('onRequest', (request, reply, done) => {
    const ip = httpLimiter.addressOf(request, reply)
    if (ip === undefined) return
    if (policy.loading) policy.loading.then(() => admit(request, reply, ip, done)).catch(done)
    else admit(request, reply, ip, done)
  })
  app.addHook('preValidation', resumeAt(BEFORE_AUTH))
  app.addHook('preHandler', (request, reply, done) => {
    if (!(request as Request)[visitKey]?.stages[LATE] || hookedKey in request.routeOptions.config)
      return done()
    if (!request.is404) {
      const fix = 'its own hooks run after the limiter; await the registration, and declare routes after it'
      engine.log.warnOnce(`a route was declared before headgate was ready, so ${fix}`)
    }
    resumeLate(request, reply, done)
  })
  app.addHook('onRoute', function (route) {
    routes.declare(route)
    route.config = Object.assign({ [hookedKey]: true }, route.config)
    // Later, so as to come after the hooks that other plugins add in their onRoute.
    this.after(() => {
      route.preHandler = [route.preHandler ?? [], resumeLate].flat()
    })
  })
}

/**
 * Rate-limiting plugin for Fastify 5.
 * @example
 * await app.register(rateLimit, { redis, limit: 100, window: '1m' })
 * app.post('/export', { config: { rateLimit: { limit: 5, window: '1h' } } }, handler)
 */
export const rateLimit: FastifyPluginAsync<RateLimitOptions> = fastifyPlugin(plugin, {
  name: 'headgate',
  fastify: '5.x',
})
