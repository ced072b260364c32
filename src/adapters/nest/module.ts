import { type DynamicModule, type FactoryProvider, Inject, Logger, type ModuleMetadata } from '@nestjs/common'
import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core'
import { validate } from '../../base/validation.js'
import { HttpLimiter } from '../../http/http-limiter.js'
import type { Limiter } from '../../limiter/limiter.js'
import type { Awaitable } from '../../policy/policy.js'
import { proxiedOptionsSchema } from '../shared/trust-proxy.js'
import { FirstGuard } from './guard.js'
import type { NestRequest, RateLimitOptions } from './options.js'
import { AROUND_GUARDS } from './stages.js'

export interface RateLimitService extends Limiter<{ readonly headers: object }> {}
/** The app's limiter. Inject it for `settle`, `reset`, `block`, or limits of your own. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: it is only a token, and the module provides a whole Limiter
export abstract class RateLimitService {}

export interface RateLimitAsyncOptions<Req = NestRequest, Res = unknown> {
  imports?: ModuleMetadata['imports']
  inject?: FactoryProvider['inject']
  useFactory(...injected: never[]): Awaitable<RateLimitOptions<Req, Res>>
}

const OPTIONS = Symbol('RateLimitModule options')
const GUARD = Symbol('RateLimitModule guard')

function install(options: RateLimitOptions<unknown>, config: ApplicationConfig, modules: ModulesContainer) {
  validate(proxiedOptionsSchema, options, 'the options')
  if ([...modules.values()].filter(({ providers }) => providers.has(GUARD)).length > 1)
    throw new TypeError('headgate: import RateLimitModule once, in the root module; it serves all the others')
  const nestLog = new Logger('RateLimitModule')
  const logger = options.logger ?? { warn: (line) => nestLog.warn(line), info: (line) => nestLog.log(line) }
  const httpLimiter = new HttpLimiter<unknown, unknown>({ ...options, logger } as never, AROUND_GUARDS)
  return new FirstGuard(httpLimiter, options, config, modules)
}

/**
 * Limits every route, resolver and gateway message of a Nest 11 or 12 app.
 * @example imports: [RateLimitModule.forRoot({ redis, limit: 100, window: '1m' })]
 */
export class RateLimitModule {
  static forRoot<Req = NestRequest, Res = unknown>(options: RateLimitOptions<Req, Res> = {}): DynamicModule {
    return RateLimitModule.forRootAsync({ useFactory: () => options })
  }

  /** For options that come from other providers, such as `ConfigService`. */
  static forRootAsync<Req = NestRequest, Res = unknown>({
    imports,
    inject,
    useFactory,
  }: RateLimitAsyncOptions<Req, Res>): DynamicModule {
    if (typeof useFactory !== 'function')
      throw new TypeError('headgate: forRootAsync takes { imports, inject, useFactory }')
    return {
      module: RateLimitModule,
      global: true,
      imports,
      providers: [
        { provide: OPTIONS, inject, useFactory: useFactory as FactoryProvider['useFactory'] },
        { provide: GUARD, inject: [OPTIONS, ApplicationConfig, ModulesContainer], useFactory: install },
        { provide: RateLimitService, inject: [GUARD], useFactory: ({ limiter }: FirstGuard) => limiter },
      ],
      exports: [RateLimitService],
    }
  }

  /** @internal */
  constructor(
    /** @internal */ private readonly guard: FirstGuard,
    /** @internal */ private readonly host: HttpAdapterHost,
  ) {}

  /** @internal Nest calls it just before it mounts the routes. */
  configure(): void {
    this.guard.start(this.host.httpAdapter)
  }

  /** @internal Unlike `configure`, Nest calls it in a microservice too. */
  onModuleInit(): void {
    this.guard.declareCalls()
  }

  /** @internal */
  onApplicationShutdown(): Promise<void> {
    this.guard.stop()
    return this.guard.limiter.close()
  }
}

// These are plain calls because decorators of parameters need `experimentalDecorators`.
Inject(GUARD)(RateLimitModule, undefined, 0)
Inject(HttpAdapterHost)(RateLimitModule, undefined, 1)
