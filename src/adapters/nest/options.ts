import type { ExecutionContext } from '@nestjs/common'
import type { HttpOptions } from '../../http/options.js'
import type { Decision } from '../../limiter/decision.js'
import type { TrustProxyOption } from '../shared/trust-proxy.js'

/** What both platforms' requests have. For more, give your function's parameter your own type. */
export interface NestRequest {
  readonly headers: Readonly<Record<string, string | string[] | undefined>>
  readonly method: string
  readonly url: string
  readonly rateLimit?: Decision
}

/**
 * Your functions get the HTTP request, and then Nest's `ExecutionContext`. In a gateway, the request is the one
 * that opened the connection. Without `trustProxy`, the platform's own proxy setting applies.
 */
export interface RateLimitOptions<Req = NestRequest, Res = unknown>
  extends HttpOptions<Req, Res, [context: ExecutionContext]>,
    TrustProxyOption {}
