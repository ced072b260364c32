import type { FastifyInstance, FastifyRequest, RouteOptions as FastifyRoute } from 'fastify'
import { invalid } from '../../base/errors.js'
import type { Log } from '../../base/log.js'
import { AppRoute, methodOf } from '../../http/endpoint.js'
import { type Served, UnservedKeys } from '../../http/unserved-keys.js'
import type { LivePolicy } from '../../limiter/live-policy.js'
import { type CompiledPolicy, declaredAt, definedOf, type Plan } from '../../policy/compile.js'
import { routingOf } from '../shared/fastify-platform.js'
import { servedBy } from './served.js'

/** Fastify builds `routeOptions` anew for each reading, so the plugin reads this once and passes it on. */
export type RouteConfig = FastifyRequest['routeOptions']['config']

/** A route's endpoint and plan under the policy in force. */
interface Resolved {
  readonly route: AppRoute
  readonly endpoint: string
  readonly plan: Plan
}

/** Finds the endpoint and the plan of a Fastify request. */
export class FastifyRoutes {
  /** By the route's config, and then by method. */
  readonly #resolved = new Map<object, Map<string, Resolved>>()
  readonly #unservedKeys: UnservedKeys
  readonly #startedWithoutRules: boolean
  #served: Served[] | undefined
  readonly pathOf: (request: FastifyRequest) => string

  constructor(
    private readonly app: FastifyInstance,
    private readonly policy: LivePolicy,
    log: Log,
  ) {
    this.#unservedKeys = new UnservedKeys(log)
    this.#startedWithoutRules = !policy.unknown && policy.current.base.rules.length === 0
    const { dialect, pathOf } = routingOf(app)
    policy.useDialect(dialect)
    policy.onChange(() => this.#resolved.clear())
    this.pathOf = pathOf
  }

  /** Checks a route's `config.rateLimit` at set-up, and makes its rules known to `reset` and `block`. */
  declare({ config, method, url }: FastifyRoute): void {
    if (config?.rateLimit === undefined) return
    for (const each of [method].flat()) this.#declare(`${methodOf(each)} ${url}`, config.rateLimit)
  }

  /** Call it when the app is ready. */
  warnOfUnservedKeys(): void {
    this.#unservedKeys.check(this.policy.current, () => {
      this.#served ??= servedBy(this.app)
      return this.#served
    })
  }

  #declare(endpoint: string, route: object | false): Plan {
    const plan = this.policy.declare(endpoint, route)
    // @fastify/rate-limit would give such a route its default limit.
    const isEmpty = route && Object.keys(definedOf(route)).every((field) => field === 'group')
    if (isEmpty && this.#startedWithoutRules && plan.rules.length === 0) {
      const fix =
        'the plugin has no rules, so it limits nothing; give it a `limit` and a `window`, or write `false`'
      throw invalid(declaredAt(endpoint), route, fix)
    }
    return plan
  }

  of(request: FastifyRequest, config: RouteConfig, method: string): Pick<Resolved, 'endpoint' | 'plan'> {
    const policy = this.policy.current
    let resolved = this.#resolved.get(config)?.get(method)
    if (!resolved) {
      this.warnOfUnservedKeys()
      const route = new AppRoute(method, patternOf(request, method, policy))
      const { endpoint } = route
      // Not `planFor`, which could give the config of a route with this path and another version or host.
      const plan =
        config.rateLimit === undefined
          ? policy.listedPlan(endpoint)
          : this.#declare(endpoint, config.rateLimit)
      resolved = { route, endpoint, plan }
      this.#resolved.set(config, new Map(this.#resolved.get(config)).set(method, resolved))
    }
    const { table } = policy
    if (config.rateLimit !== undefined || !resolved.route.isDividedBy(table)) return resolved
    const endpoint = resolved.route.endpointFor(table, this.pathOf(request))
    return endpoint === resolved.endpoint ? resolved : { endpoint, plan: policy.planFor(endpoint) }
  }
}

/** The route `/` under a prefix answers with and without a trailing slash: one pattern, as `routes` spells it. */
function patternOf({ routeOptions, server }: FastifyRequest, method: string, { table }: CompiledPolicy) {
  const { url, prefixTrailingSlash } = routeOptions as { url?: string; prefixTrailingSlash?: string }
  const { prefix } = server
  if (!prefix || prefixTrailingSlash !== 'both' || (url !== prefix && url !== `${prefix}/`)) return url
  return table?.forEndpoint(`${method} ${prefix}/`)?.pattern.endsWith('/') ? `${prefix}/` : prefix
}
