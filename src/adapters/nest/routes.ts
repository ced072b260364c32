import type { IncomingMessage } from 'node:http'
import type { AbstractHttpAdapter } from '@nestjs/core'
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js'
import { shortLived } from '../../base/short-lived.js'
import { methodOf } from '../../http/endpoint.js'
import type { HttpLimiter } from '../../http/http-limiter.js'
import type { RequestState } from '../../http/subjects.js'
import { type Served, UnservedKeys } from '../../http/unserved-keys.js'
import { NodeResponder } from '../shared/node-responder.js'
import type { NestAddresses } from './addresses.js'
import type { Handler } from './handlers.js'
import type { Platform } from './platforms.js'
import { AFTER_GUARDS, BEFORE_GUARDS, type Staged } from './stages.js'

const ADMITTED = Symbol('headgate handler')

type Request = IncomingMessage & { [ADMITTED]?: { context: Staged; handler: Handler | undefined } }

/** Limits HTTP requests. */
export class RouteLimiter {
  readonly #responder: NodeResponder<unknown, unknown>
  readonly #warnOfUnservedKeys: () => void

  constructor(
    private readonly httpLimiter: HttpLimiter<unknown, unknown>,
    private readonly platform: Platform,
    private readonly addresses: NestAddresses,
    served: readonly Served[],
  ) {
    const unservedKeys = new UnservedKeys(httpLimiter.engine.log)
    this.#warnOfUnservedKeys = () => unservedKeys.check(httpLimiter.engine.policy.current, () => served)
    this.#warnOfUnservedKeys()
    this.#responder = new NodeResponder(platform.framework, httpLimiter)
  }

  /** Decides the first stage, and leaves the second on the context. A request that no route serves has no handler. */
  admit(context: Staged, handler: Handler | undefined): boolean | Promise<boolean> {
    const [req, res] = context.getArgs<[Request, unknown]>()
    this.platform.prepare?.(res)
    const ip = this.addresses.ofRequest(req)
    if (ip === undefined) {
      this.platform.framework.raw(res).destroy()
      return false
    }
    this.#warnOfUnservedKeys()
    req[ADMITTED] = { context, handler }
    const state = this.#begin(req, ip)
    if (state.stages[AFTER_GUARDS])
      context.afterGuards = shortLived(() => this.#run(state, AFTER_GUARDS, res))
    return state.stages[BEFORE_GUARDS] ? this.#run(state, BEFORE_GUARDS, res) : true
  }

  /** Starts a request that is passed to `RateLimitService` as a subject. */
  recall(req: unknown): RequestState {
    const { rateLimit } = this.platform.framework.holderOf(req)
    return this.#begin(req as Request, this.addresses.recall(req as Request, rateLimit))
  }

  /** No guard runs for a 404, so the limiter goes in front of the handler that Nest is about to set. */
  limitUnknownPaths(adapter: AbstractHttpAdapter): void {
    const setNotFoundHandler = adapter.setNotFoundHandler.bind(adapter)
    adapter.setNotFoundHandler = (notFound, ...more) =>
      setNotFoundHandler(
        async (req: unknown, res: unknown, next: unknown) => {
          const context: Staged = new ExecutionContextHost([req, res, next])
          await this.httpLimiter.engine.policy.loading
          if (!this.httpLimiter.hasCounted(this.platform.framework.holderOf(req).rateLimit)) {
            if (await this.admit(context, undefined)) await context.afterGuards?.()
          }
          return notFound(req, res, next)
        },
        ...more,
      )
  }

  #begin(req: Request, ip: string): RequestState {
    const { context = new ExecutionContextHost([req]), handler } = req[ADMITTED] ?? {}
    const { policy } = this.httpLimiter.engine
    const { current } = policy
    const method = methodOf(req.method!)
    const pattern = handler && this.platform.patternOf(req)
    const path = () => this.platform.pathOf(req, handler !== undefined)
    // A handler's own options beat `routes`.
    const table = handler?.options === undefined ? current.table : undefined
    const subject = this.httpLimiter.subjectAt(ip, method, pattern, path, table)
    const { endpoint } = subject
    const plan = handler ? handler.planAt(endpoint, policy) : current.planFor(endpoint)
    return this.httpLimiter.beginWith(req, subject, plan, [context])
  }

  /**
   * It stays pending if the request has been answered already, as by `onLimit`, or its client has left. Any result
   * would make Nest answer a second time.
   */
  #run(state: RequestState, stage: number, res: unknown): Promise<boolean> {
    return new Promise((resolve, reject) => {
      this.#responder.runStage(state, stage, res, (error) => (error ? reject(error) : resolve(true)))
    })
  }
}
