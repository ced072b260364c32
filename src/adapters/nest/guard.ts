import type { CanActivate } from '@nestjs/common'
import type { AbstractHttpAdapter, ApplicationConfig, ModulesContainer } from '@nestjs/core'
import type { HttpLimiter } from '../../http/http-limiter.js'
import type { Limiter } from '../../limiter/limiter.js'
import { NestAddresses } from './addresses.js'
import { CallLimiter, endOfCalls } from './calls.js'
import { rememberHandshakes } from './clients.js'
import { type Handler, Handlers, refuseHttpAnswers } from './handlers.js'
import type { RateLimitOptions } from './options.js'
import { servedBy } from './paths.js'
import { platformOf } from './platforms.js'
import { RouteLimiter } from './routes.js'
import { lastGuard, type Staged } from './stages.js'

const GUARDS = '__guards__'
const INTERCEPTORS = '__interceptors__'
const GRAPHQL_OPTIONS = 'GqlModuleOptions'

const listOn = (target: object, key: string): unknown[] => Reflect.getMetadata(key, target) ?? []

/**
 * Runs before all of the app's guards, and puts `lastGuard` after them. An interceptor would be the usual way to
 * come last, but Nest makes a route that has one much slower.
 */
export class FirstGuard implements CanActivate {
  readonly limiter: Limiter<unknown>
  readonly #handlers: Handlers
  readonly #hasGraphql: boolean
  /** Undefined in an app without an HTTP server. */
  #routes: RouteLimiter | undefined
  #calls: CallLimiter

  /** Make it with the app's providers: Nest adds the app's global guards, and mounts its gateways, after that. */
  constructor(
    private readonly httpLimiter: HttpLimiter<unknown, unknown>,
    private readonly options: RateLimitOptions<unknown>,
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
  ) {
    this.limiter = httpLimiter.limiter((req) => (this.#routes ?? this.#calls).recall(req))
    this.#handlers = new Handlers(modules)
    // A microservice can have gateways, but has no platform, so `start` is never called.
    this.#calls = new CallLimiter(
      httpLimiter,
      undefined,
      new NestAddresses(undefined, httpLimiter.engine.log, options),
    )
    const handlers = this.#handlers.found.map(({ handler }) => handler)
    config.addGlobalGuard(this)
    // Some resolvers are found only in `start`, too late to come before the app's own interceptors.
    this.#hasGraphql = [...modules.values()].some(({ providers }) => providers.has(GRAPHQL_OPTIONS))
    if (this.#hasGraphql || handlers.some(({ kind }) => kind !== 'route'))
      config.addGlobalInterceptor(endOfCalls)
    this.#addLastGuards()
    for (const { kind, owner } of handlers) if (kind === 'message') this.#guardGateway(owner)
  }

  /** Call it when the platform is known, before the routes are mounted. Throws for a bad `@RateLimit`. */
  start(adapter: AbstractHttpAdapter): void {
    const { httpLimiter, options, config, modules } = this
    const { policy, log } = httpLimiter.engine
    const platform = platformOf(adapter)
    const addresses = new NestAddresses(platform, log, options)
    policy.useDialect(platform.dialect)
    if (this.#hasGraphql) {
      this.#handlers.findProvidedResolvers()
      this.#addLastGuards()
    }

    const app = { config, adapter, id: modules.applicationId }
    const served = this.#handlers.found.flatMap(({ handler, module }) => {
      if (handler.kind !== 'route') return []
      const routes = servedBy(handler, module, app)
      // The other methods of an `@All` become known with their first request.
      for (const [method, pattern] of routes) handler.planAt(`${method || 'GET'} ${pattern}`, policy)
      return routes
    })
    this.#calls = new CallLimiter(httpLimiter, platform, addresses)
    this.#routes = new RouteLimiter(httpLimiter, platform, addresses, served)
    this.#routes.limitUnknownPaths(adapter)
  }

  /** Makes the rules of resolvers and gateway messages known. Throws for a bad `@RateLimit`. */
  declareCalls(): void {
    for (const { handler } of this.#handlers.found) {
      const { kind, operation, options = this.options.routes?.[operation] } = handler
      if (kind === 'route') continue
      if (kind === 'field') this.#requireFieldEnhancers(handler)
      refuseHttpAnswers(options, operation)
      handler.planAt(operation, this.httpLimiter.engine.policy)
    }
  }

  /** Takes itself off the gateways' classes, which outlive the app. */
  stop(): void {
    for (const { handler } of this.#handlers.found) {
      if (handler.kind !== 'message') continue
      const others = listOn(handler.owner, GUARDS).filter((guard) => guard !== this)
      Reflect.defineMetadata(GUARDS, others, handler.owner)
    }
  }

  canActivate(context: Staged): boolean | Promise<boolean> {
    const { loading } = this.httpLimiter.engine.policy
    if (loading) return loading.then(() => this.canActivate(context))
    const handler = this.#handlers.of(context)
    // One method may be both a route and a microservice handler.
    if (!handler.kind || context.getType() === 'rpc') return true
    const admitted = (handler.kind === 'route' ? this.#routes! : this.#calls).admit(context, handler)
    return handler.wasFound ? admitted : decideTheRest(admitted, context)
  }

  #addLastGuards(): void {
    for (const { handler } of this.#handlers.found) {
      const guards = listOn(handler.method, GUARDS).filter((guard) => guard !== lastGuard)
      Reflect.defineMetadata(GUARDS, [...guards, lastGuard], handler.method)
    }
  }

  /** Nest 11 gives a gateway no global guard or interceptor. */
  #guardGateway(gateway: Handler['owner']): void {
    const guards = listOn(gateway, GUARDS).filter((guard) => !(guard instanceof FirstGuard))
    Reflect.defineMetadata(GUARDS, [this, ...guards], gateway)
    Reflect.defineMetadata(
      INTERCEPTORS,
      [...new Set([endOfCalls, ...listOn(gateway, INTERCEPTORS)])],
      gateway,
    )
    rememberHandshakes(gateway)
  }

  #requireFieldEnhancers({ operation }: Handler): void {
    const enhancers = [...this.modules.values()].flatMap(
      ({ providers }) =>
        (providers.get(GRAPHQL_OPTIONS)?.instance as { fieldResolverEnhancers?: string[] } | undefined)
          ?.fieldResolverEnhancers ?? [],
    )
    if (enhancers.includes('guards') && enhancers.includes('interceptors')) return
    const fix = "give GraphQLModule fieldResolverEnhancers: ['guards', 'interceptors']"
    throw new TypeError(`headgate: @RateLimit can do nothing on the field ${operation}: ${fix}`)
  }
}

/** A handler that was not found at start-up has no last guard. */
async function decideTheRest(admitted: boolean | Promise<boolean>, context: Staged) {
  const isAdmitted = await admitted
  const { afterGuards } = context
  context.afterGuards = undefined
  return isAdmitted && (afterGuards?.() ?? true)
}
