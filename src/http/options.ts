import * as v from 'valibot'
import { DAY_MS, type Duration } from '../base/duration.js'
import { duration, func, mapOf, name, oneOf, oneOrMore, orFalse } from '../base/validation.js'
import type { AttributeValue } from '../core/subject.js'
import type { Decision } from '../limiter/decision.js'
import { type CommonOptions, commonFields } from '../limiter/options.js'
import type { Cost } from '../policy/cost.js'
import type { Awaitable } from '../policy/policy.js'
import { cost } from '../policy/schema.js'
import { HEADER_FORMATS, type HeaderFormat } from './headers.js'

/** The options of every adapter. */
export interface HttpOptions<Req, Res, More extends unknown[] = []> extends CommonOptions<Req, Res> {
  /**
   * How to read attributes from a request, besides `ip`, `endpoint` and `method`.
   * @example { user: (req) => req.user?.id }
   */
  identify?: Readonly<Record<string, (req: Req, ...more: More) => Awaitable<AttributeValue>>>
  /** What a request costs. @default 1 */
  cost?: Cost | ((req: Req, ...more: More) => Awaitable<Cost>)
  /** Requests that are not counted. `deny` still applies to them. */
  skip?: (req: Req, ...more: More) => Awaitable<boolean>
  /** Replaces the body of a 429: send one, or return one. The status and headers are set already. */
  onLimit?: (req: Req, res: Res, decision: Decision) => unknown
  /** @default 'x-ratelimit' */
  headers?: HeaderFormat | readonly HeaderFormat[] | false
  /** The form of `Retry-After`. @default 'seconds' */
  retryAfter?: 'seconds' | 'date'
  /** Up to this much is added at random to `Retry-After`. */
  retryJitter?: Duration
}

const attribute = v.pipe(
  name,
  v.check(
    (text) => !['endpoint', 'method', 'global'].includes(text),
    'that name is built in; choose another',
  ),
)

export const httpFields = {
  ...commonFields,
  identify: mapOf(attribute, func),
  cost,
  skip: func,
  headers: orFalse(oneOrMore(oneOf(HEADER_FORMATS))),
  retryAfter: oneOf(['seconds', 'date']),
  retryJitter: duration(0, DAY_MS),
}
