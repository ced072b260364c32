import type { ExecutionContext, Type } from '@nestjs/common'
import { MetadataScanner, type ModulesContainer } from '@nestjs/core'
import { isMapping } from '../../base/validation.js'
import type { LivePolicy } from '../../limiter/live-policy.js'
import type { CompiledPolicy, Plan } from '../../policy/compile.js'
import { sendsBody } from '../../policy/responses.js'
import { ROUTE_OPTIONS } from './decorator.js'

const ROOT_TYPES = ['Query', 'Mutation', 'Subscription']

function notAHandler(place: string): TypeError {
  const fix = 'use it on a route, a resolver or a gateway message, and RateLimitService elsewhere'
  return new TypeError(`headgate: @RateLimit can do nothing on ${place}: ${fix}`)
}

/** Throws if the options of a resolver or a gateway message say how to answer, since it can only throw an error. */
export function refuseHttpAnswers(options: unknown, place: string): void {
  if (!isMapping(options)) return
  for (const rule of [options, ...Object.values(options.rules ?? {})].filter(isMapping)) {
    const field = rule.onLimit ? 'onLimit' : sendsBody(rule) ? undefined : 'response'
    if (!field) continue
    const fix = 'a resolver or a gateway message is refused with an error; change that in an exception filter'
    throw new TypeError(`headgate: \`${field}\` can do nothing on ${place}: ${fix}`)
  }
}

/** A method of a controller, a resolver or a gateway, with its `@RateLimit`. */
export class Handler {
  /** Undefined for a method that is not limited. */
  readonly kind: 'route' | 'resolver' | 'field' | 'message' | undefined
  readonly options: unknown
  /** The endpoint of all but routes, such as `Query.reports` or `ChatGateway.send`. */
  readonly operation: string
  /** By policy, so that a replaced one is not kept, and then by endpoint. */
  readonly #plans = new WeakMap<CompiledPolicy, Map<string, Plan>>()

  constructor(
    readonly owner: Type,
    readonly method: { readonly name: string },
    /** Whether it was found at start-up. */
    readonly wasFound: boolean,
  ) {
    const read = (key: string) => Reflect.getMetadata(key, method)
    const type = read('graphql:resolver_type') ?? Reflect.getMetadata('graphql:resolver_type', owner)
    this.options = read(ROUTE_OPTIONS) ?? Reflect.getMetadata(ROUTE_OPTIONS, owner)
    this.operation = `${type ?? owner.name}.${read('graphql:resolver_name') ?? read('message') ?? method.name}`
    if (read('path') !== undefined) this.kind = 'route'
    else if (read('websockets:message_mapping')) this.kind = 'message'
    // A field is resolved for each item of a list, so it is charged only if it asks to be.
    else if (read('graphql:resolve_property')) this.kind = read(ROUTE_OPTIONS) ? 'field' : undefined
    else if (ROOT_TYPES.includes(read('graphql:resolver_type'))) this.kind = 'resolver'

    const name = `${owner.name}.${method.name}`
    if (!this.kind && read(ROUTE_OPTIONS)) throw notAHandler(name)
    if (!this.kind && this.options && read('microservices:pattern')) {
      const fix = 'mark it @RateLimit(false), and call RateLimitService in it'
      throw new TypeError(
        `headgate: its class's @RateLimit can do nothing on the microservice handler ${name}: ${fix}`,
      )
    }
  }

  /** Throws if its options are bad. */
  planAt(endpoint: string, policy: LivePolicy): Plan {
    const { current } = policy
    let plan = this.#plans.get(current)?.get(endpoint)
    if (!plan) {
      // Not `planFor`, which could give the options of a route with this path and another version or host.
      plan =
        this.options === undefined
          ? current.listedPlan(endpoint)
          : policy.declare(endpoint, this.options, `on ${endpoint}, @RateLimit`)
      this.#plans.set(current, (this.#plans.get(current) ?? new Map()).set(endpoint, plan))
    }
    return plan
  }
}

/** The handlers of a class that are limited. Throws for a `@RateLimit` that can do nothing. */
function limitedIn(owner: Type): Handler[] {
  const limited = new MetadataScanner()
    .getAllMethodNames(owner.prototype)
    .map((name) => new Handler(owner, owner.prototype[name], true))
    .filter(({ kind }) => kind)
  if (limited.length === 0 && Reflect.getMetadata(ROUTE_OPTIONS, owner)) throw notAHandler(owner.name)
  return limited
}

/** The handlers of an app. */
export class Handlers {
  /** Those that are limited, each with the class of its module. */
  readonly found: { handler: Handler; module: Type }[] = []
  /** Classes may inherit one method, so the class is part of the key. */
  readonly #known = new Map<Type, Map<object, Handler>>()

  constructor(private readonly modules: ModulesContainer) {
    for (const { controllers, providers, metatype: module } of modules.values()) {
      for (const { metatype } of [...controllers.values(), ...providers.values()]) {
        if (metatype) for (const handler of limitedIn(metatype as Type)) this.#add(handler, module)
      }
    }
  }

  /** Adds the resolvers that factories and values provide. Their classes show only once all providers are made. */
  findProvidedResolvers(): void {
    for (const { providers, metatype: module } of this.modules.values()) {
      for (const { instance, isNotMetatype } of providers.values()) {
        const owner = isNotMetatype && instance && Object.getPrototypeOf(instance)?.constructor
        if (!owner?.prototype || owner === Function || this.#known.has(owner)) continue
        for (const handler of limitedIn(owner))
          if (handler.kind === 'resolver' || handler.kind === 'field') this.#add(handler, module)
      }
    }
  }

  of(context: ExecutionContext): Handler {
    const owner = context.getClass()
    const method = context.getHandler()
    return this.#known.get(owner)?.get(method) ?? this.#keep(new Handler(owner, method, false))
  }

  #add(handler: Handler, module: Type): void {
    this.found.push({ handler: this.#keep(handler), module })
  }

  #keep(handler: Handler): Handler {
    const { owner, method } = handler
    this.#known.set(owner, (this.#known.get(owner) ?? new Map()).set(method, handler))
    return handler
  }
}
