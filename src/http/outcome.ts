import type { ServerResponse } from 'node:http'
import { messageOf } from '../base/errors.js'
import { CHARGED, type Check } from '../core/store.js'
import type { Engine } from '../limiter/engine.js'
import type { HttpRequest } from './framework.js'

interface Ended<Req, Res> {
  readonly req: Req
  readonly res: Res
  readonly raw: ServerResponse
  /** The limiter's, for rules without their own. */
  readonly isFailure: ((req: Req, res: Res) => boolean) | undefined
}

/** When a response has closed: frees its slots, and gives back the charges of rules that do not count its outcome. */
export function applyOutcome<Req extends HttpRequest, Res>(
  { charges, log }: Engine,
  checks: readonly Check[],
  { req, res, raw, ...limiter }: Ended<Req, Res>,
): void {
  for (const check of checks) {
    const { algorithm, count = 'all', isFailure = limiter.isFailure } = check.counter.options
    if (algorithm === 'concurrency') charges.giveBack(check)
    // A response that closed without ending has no outcome. Fastify's `inject` never sets `writableFinished`.
    if (count === 'all' || check.verdict !== CHARGED || !raw.writableEnded) continue
    try {
      // A request that a later rule denied has no outcome of its own.
      const denied = req.rateLimit?.allowed === false
      const failed = isFailure ? isFailure(req as never, res as never) : raw.statusCode >= 400
      if (denied || Boolean(failed) !== (count === 'failures')) charges.giveBack(check)
    } catch (error) {
      log.warnOnce('isFailure', `isFailure threw, so the request stays charged: ${messageOf(error)}`)
    }
  }
}
