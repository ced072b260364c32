import type { FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { fields, oneOf, validate } from '../../base/validation.js'
import { methodOf } from '../../http/endpoint.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import { type HttpOptions, httpFields } from '../../http/options.js'
import type { RequestState } from '../../http/subjects.js'
import type { Decision } from '../../limiter/decision.js'
import type { Limiter } from '../../limiter/limiter.js'
import type { RouteOptions } from '../../policy/policy.js'
import { Addresses } from '../shared/addresses.js'
import { fastify, keepQuotaWhenHijacked, trustProxy } from '../shared/fastify-platform.js'
import { type Next, NodeResponder } from '../shared/node-responder.js'
import { asError } from '../shared/thrown.js'
import { Arrivals } from './arrivals.js'
import { placeOf } from './place.js'
import { FastifyRoutes, type RouteConfig } from './routes.js'
import { type Hook, STAGES, stagingOf } from './stages.js'

declare module 'fastify' {
  interface FastifyInstance {
    /** The limiter of the nearest `headgate/fastify` registration. */
    limiter: Limiter<FastifyRequest>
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
  hook?: Hook
}

type Request = FastifyRequest & Record<symbol, RequestState<FastifyRequest> | null>

const optionsSchema = fields({ ...httpFields, hook: oneOf(Object.keys(STAGES)) })

const plugin: FastifyPluginAsync<RateLimitOptions> = async (app, options) => {
  validate(optionsSchema, options, 'the options')
  // With Fastify's logging off, its logger has no level and would swallow our warnings.
  const logger = options.logger ?? (app.log.level ? app.log : console)
  const httpLimiter = new HttpLimiter({ ...options, logger }, stagingOf(options.hook))
  const { engine } = httpLimiter
  const { policy } = engine
  const addresses = new Addresses(trustProxy, engine.log, options)
  const responder = new NodeResponder(fastify, httpLimiter)
  const registration = { app, identity: policy.current.unnamedIdentity }
  const place = placeOf(registration, Boolean(options.redis))
  if (place) policy.bind(place)
  const routes = new FastifyRoutes(app, policy, engine.log)
  const { hook } = options
  const arrivals = options.redis && (hook ?? 'onRequest') === 'onRequest' ? new Arrivals() : undefined
  const stateKey = Symbol('headgate request')
  /** Marks the config of a route whose last preHandler is ours. */
  const hookedKey = Symbol('headgate hooked')
  /** The requests of other routes that have rules left for the preHandler stage. */
  const unhooked = new WeakSet<FastifyRequest>()

  const limiter = httpLimiter.limiter((request) =>
    begin(request, request.routeOptions.config, addresses.recall(request, request.raw, request.rateLimit)),
  )
  if (!Object.hasOwn(app, 'limiter')) app.decorate('limiter', limiter)
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined)
  app.decorateRequest(stateKey, null)
  app.addHook('onReady', async () => routes.warnOfUnservedKeys())
  app.addHook('onClose', async () => {
    await arrivals?.wait()
    await engine.close()
  })

  function begin(request: FastifyRequest, config: RouteConfig, ip: string): RequestState<FastifyRequest> {
    const method = methodOf(request.method)
    const { endpoint, plan } = routes.of(request, config, method)
    const subject = { ip, endpoint, method }
    if (policy.current.readsPaths) policy.current.notePath(subject, routes.pathOf(request))
    return httpLimiter.beginWith(request, subject, plan)
  }

  // Every hook takes a callback: an async one could let a denied request's handler run.
  function admit(request: FastifyRequest, reply: FastifyReply, ip: string, done: Next): void {
    const { config } = request.routeOptions
    const state = begin(request, config, ip)
    keepQuotaWhenHijacked(reply)
    if (state.stages[STAGES.preValidation] || state.stages[STAGES.preHandler])
      (request as Request)[stateKey] = state
    if (state.stages[STAGES.preHandler] && !(hookedKey in config)) unhooked.add(request)
    responder.runStage(state, STAGES.onRequest, reply, done)
  }

  const resumeAt = (stage: number) => (request: FastifyRequest, reply: FastifyReply, done: Next) => {
    const state = (request as Request)[stateKey]
    if (state) responder.runStage(state, stage, reply, done)
    else done()
  }
  const resumeLate = resumeAt(STAGES.preHandler)

  function arrive(request: FastifyRequest, reply: FastifyReply, done: Next): void {
    const ip = addresses.of(request, request.raw)
    if (ip === undefined) reply.raw.destroy()
    else if (policy.loading) policy.loading.then(() => admit(request, reply, ip, done)).catch(done)
    else admit(request, reply, ip, done)
  }

  app.addHook('onRequest', (request, reply, done) => {
    // A socket keeps its address after a disconnect, once that has been read. An HTTP/2 stream does not.
    const wait = request.raw.httpVersionMajor === 2 ? undefined : arrivals?.wait()
    if (!wait) return arrive(request, reply, done)
    void request.raw.socket?.remoteAddress
    // No `catch`, which would be one more promise for each request.
    void wait.then(() => {
      try {
        arrive(request, reply, done)
      } catch (error) {
        done(asError(error))
      }
    })
  })
  app.addHook('onRoute', (route) => routes.declare(route))

  // A hook costs every request, so the later ones are added only if a rule can be decided in them.
  if (!hook || hook === 'preValidation') app.addHook('preValidation', resumeAt(STAGES.preValidation))
  if (hook && hook !== 'preHandler') return
  app.addHook('preHandler', (request, reply, done) => {
    if (!unhooked.has(request)) return done()
    if (!request.is404) {
      const fix = 'its own hooks run after the limiter; await the registration, and declare routes after it'
      engine.log.warnOnce(`a route was declared before headgate was ready, so ${fix}`)
    }
    resumeLate(request, reply, done)
  })
  app.addHook('onRoute', function (route) {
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
