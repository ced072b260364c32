import { type ExecutionContext, SetMetadata } from '@nestjs/common'
import { invalid } from '../../base/errors.js'
import type { AttributeValue } from '../../core/subject.js'
import type { Awaitable, RouteOptions } from '../../policy/policy.js'
import type { NestRequest } from './options.js'

export const ROUTE_OPTIONS = 'headgate:route'

type Reader<Req, Value> = (req: Req, context: ExecutionContext) => Awaitable<Value>

/** The options of a route, whose functions get Nest's context too. */
export interface RateLimitRouteOptions<Req = NestRequest, Res = unknown>
  extends Omit<RouteOptions<Req, Res>, 'by' | 'cost' | 'limit'> {
  by?: string | readonly string[] | Reader<Req, AttributeValue>
  cost?: number | Reader<Req, number>
  limit?: number | Reader<Req, number>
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
