import type { Eventually } from '../../base/eventually.js'
import type { Arrival, HttpLimiter } from '../../http/http-limiter.js'
import type { Result } from '../../http/result.js'
import type { RequestState } from '../../http/subjects.js'
import { changeHeaders, type NodeFramework } from './node-framework.js'
import { closeAfterUpgrade, sendRefusal } from './node-refusal.js'
import { hasEnded, onEnd } from './response-end.js'
import { onStatus } from './response-status.js'
import { asError } from './thrown.js'

export type Next = (error?: Error) => void
type Stop = (() => void) | undefined

/**
 * Decides requests and applies the results to Node's responses. Each request ends in one call: `next()` to run
 * the handler, `next(error)`, or `stop()` when it was refused or its client has left.
 */
export class NodeResponder<Req, Res> {
  constructor(
    private readonly framework: NodeFramework<Req, Res>,
    private readonly httpLimiter: HttpLimiter<Req, Res>,
  ) {}

  /** Decides a request in one stage. */
  run(arrival: Arrival<Req>, res: Res, next: Next, stop?: Stop): void {
    const earlier = this.framework.holderOf(arrival.req).rateLimit
    if (this.httpLimiter.hasCounted(earlier)) {
      next()
      return
    }
    let result: Eventually<Result<Req, Res>>
    try {
      result = this.httpLimiter.check(arrival, earlier)
    } catch (error) {
      this.#fail(error, res, next)
      return
    }
    this.#take(result, arrival.req, res, next, stop)
  }

  /** Decides one of a request's stages, if that has anything to decide. */
  runStage(request: RequestState<Req>, stage: number, res: Res, next: Next): void {
    if (!request.stages[stage]) {
      next()
      return
    }
    let result: Eventually<Result<Req, Res>>
    try {
      result = this.httpLimiter.decide(request, stage, this.framework.holderOf(request.req).rateLimit)
    } catch (error) {
      this.#fail(error, res, next)
      return
    }
    this.#take(result, request.req, res, next)
  }

  #take(result: Eventually<Result<Req, Res>>, req: Req, res: Res, next: Next, stop?: Stop): void {
    // A promise, unlike a callback from the batch, continues in the async context of its own request.
    if (result instanceof Promise) {
      result.then(
        (awaited) => this.#resume(awaited, req, res, next, stop),
        (error: unknown) => this.#fail(error, res, next),
      )
    } else {
      this.#apply(result, req, res, next, stop)
    }
  }

  /** After a wait, the framework is no longer there to catch what is thrown. */
  #resume(result: Result<Req, Res>, req: Req, res: Res, next: Next, stop: Stop): void {
    try {
      this.#apply(result, req, res, next, stop)
    } catch (error) {
      this.#fail(error, res, next)
    }
  }

  #apply(result: Result<Req, Res>, req: Req, res: Res, next: Next, stop: Stop): void {
    const { framework } = this
    const { refusal } = result
    framework.holderOf(req).rateLimit = result.decision
    // Something else, such as a timeout, may have answered while Redis was asked.
    const isOpen = !framework.raw(res).headersSent
    if (isOpen) changeHeaders(framework, res, result.headers)

    if (refusal?.body && !refusal.onLimit && framework.exceptionOf && isOpen) {
      this.#fail(framework.exceptionOf(refusal.status, refusal.body), res, next)
    } else if (refusal) {
      const sending = isOpen ? sendRefusal(framework, refusal, req, res) : undefined
      if (!sending) stop?.()
      sending?.then(stop, (thrown: unknown) => {
        const error = asError(thrown)
        framework.prepareError?.(error, res)
        next(error)
      })
    } else if (result.finish || result.delayMs > 0) {
      this.#follow(result, req, res, next, stop)
    } else {
      next()
    }
  }

  /** Runs the handler when its turn comes, and reports how the request ends. */
  #follow(
    { finish, delayMs, awaitsStatus }: Result<Req, Res>,
    req: Req,
    res: Res,
    next: Next,
    stop: Stop,
  ): void {
    const raw = this.framework.raw(res)
    const holder = this.framework.holderOf(req)
    let timer: NodeJS.Timeout | undefined
    let isWaiting = true
    onEnd(raw, (answered) => {
      const answer = answered ? { status: raw.statusCode, res } : undefined
      finish?.({ answer, decision: holder.rateLimit })
      clearTimeout(timer)
      if (isWaiting) stop?.()
    })
    // A client that has left has given up its slot or its turn, so its handler must not run.
    if (hasEnded(raw)) return
    if (finish && awaitsStatus) {
      onStatus(raw, (status) =>
        finish({ answer: { status, res }, decision: holder.rateLimit, continues: true }),
      )
    }

    function proceed(): void {
      isWaiting = false
      next()
    }
    if (delayMs > 0) timer = setTimeout(proceed, delayMs)
    else proceed()
  }

  #fail(thrown: unknown, res: Res, next: Next): void {
    closeAfterUpgrade(this.framework.raw(res))
    next(asError(thrown))
  }
}
