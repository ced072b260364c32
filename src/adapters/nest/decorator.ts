import { type ExecutionContext, SetMetadata } from '@nestjs/common'
import { invalid } from '../../base/errors.js'
import type { RouteOptions } from '../../policy/policy.js'
import type { NestRequest } from './options.js'

export const ROUTE_OPTIONS = 'headgate:route'

type WithContext<Option> = Option extends (req: infer Req, ...more: never[]) => infer Value
  ? (req: Req, context: ExecutionContext) => Value
  : Option

/** The options of a route, whose functions get Nest's context too. */
export interface RateLimitRouteOptions<Req = NestRequest, Res = unknown>
  extends Omit<RouteOptions<Req, Res>, 'by' | 'cost' | 'limit'> {
  by?: WithContext<RouteOptions<Req>['by']>
  cost?: WithContext<RouteOptions<Req>['cost']>
  limit?: WithContext<RouteOptions<Req>['limit']>
}

/**
 * Changes the limits of a handler, or of each handler of a class. `false` exempts it. A handler's own options
 * replace those of its class.
 * @example RateLimit({ limit: 5, window: '1h' })
 */
export function RateLimit<Req = NestRequest, Res = unknown>(
  options: RateLimitRouteOptions<Req, Res> | false,
): ClassDecorator & MethodDecorator {
  if (options === undefined)
    throw invalid('the argument of @RateLimit', options, "pass the route's options, or false to exempt it")
  return SetMetadata(ROUTE_OPTIONS, options)
}
