import type { FastifyInstance, FastifyRequest, RouteOptions as FastifyRoute } from 'fastify'
import type { CompiledPolicy, Plan } from '../policy/compile.js'
import type { LivePolicy } from '../policy/live-policy.js'
import { AppRoute, methodOf } from './endpoint.js'

/** A route's endpoint and plan under one policy. */
interface Resolved {
  readonly route: AppRoute
  readonly policy: CompiledPolicy
  readonly endpoint: string
  readonly plan: Plan
}

/** Finds the endpoint and the plan of a Fastify request. */
export class FastifyRoutes {
  /** By the route's config, which is one object for its life, and then by method. */
  readonly #resolved = new WeakMap<object, Map<string, Resolved>>()
  readonly #pathOf: (request: FastifyRequest) => string

  constructor(
    app: FastifyInstance,
    private readonly policy: LivePolicy,
  ) {
    // Router options may be given at either level, and the inner one is filled with defaults.
    const { routerOptions: inner, ...outer } = app.initialConfig
    const isOn = (option: 'ignoreTrailingSlash' | 'ignoreDuplicateSlashes' | 'useSemicolonDelimiter') =>
      Boolean((inner as typeof outer | undefined)?.[option] || outer[option])
    policy.useDialect({
      ignoresCase: inner?.caseSensitive === false || outer.caseSensitive === false,
      ignoresTrailingSlash: isOn('ignoreTrailingSlash'),
    })
    const end = isOn('useSemicolonDelimiter') ? /[?#;].*/s : /[?#].*/s
    const collapses = isOn('ignoreDuplicateSlashes')
    this.#pathOf = ({ url }) => {
      const path = url.replace(/^https?:\/\/[^/]*/, '').replace(end, '')
      return decode(collapses ? path.replace(/\/{2,}/g, '/') : path)
    }
  }

  /** Checks a route's `config.rateLimit` at set-up, and makes its rules known to `reset` and `block`. */
  declare({ config, method, url }: FastifyRoute): void {
    if (config?.rateLimit === undefined) return
    for (const each of [method].flat()) this.policy.declare(`${methodOf(each)} ${url}`, config.rateLimit)
  }

  of(request: FastifyRequest, method: string): Pick<Resolved, 'endpoint' | 'plan'> {
    const { config } = request.routeOptions
    const policy = this.policy.current
    const byMethod = this.#resolved.get(config) ?? new Map<string, Resolved>()
    let resolved = byMethod.get(method)
    if (resolved?.policy !== policy) {
      const route = new AppRoute(method, request.is404 ? undefined : config.url)
      const { endpoint } = route
      const plan =
        config.rateLimit === undefined
          ? policy.planFor(endpoint)
          : this.policy.declare(endpoint, config.rateLimit)
      resolved = { route, policy, endpoint, plan }
      this.#resolved.set(config, byMethod.set(method, resolved))
    }
    if (config.rateLimit !== undefined) return resolved
    const endpoint = resolved.route.endpointFor(policy.table, request, this.#pathOf)
    return endpoint === resolved.endpoint ? resolved : { endpoint, plan: policy.planFor(endpoint) }
  }
}

function decode(path: string): string {
  try {
    return decodeURI(path)
  } catch {
    return path
  }
}
