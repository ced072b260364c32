import { type Check, CONSUME } from '../core/store.js'
import { BUILT_IN, type Subject } from '../core/subject.js'
import { checksOf, type Decision, decisionOf } from '../limiter/decision.js'
import { Engine } from '../limiter/engine.js'
import { type CompiledPolicy, EXEMPT, type Plan } from '../policy/compile.js'
import { Addresses, NO_ADDRESS } from './addresses.js'
import { onClose } from './closing.js'
import type { Framework, HttpRequest, Next } from './framework.js'
import type { HttpOptions } from './options.js'
import { applyOutcome } from './outcome.js'
import { Responder } from './responder.js'
import { type Moment, type Stage, type Stages, stagesOf } from './stages.js'
import { isThenable, type Known, Subjects } from './subjects.js'

/** One request on its way through one limiter. */
export interface RequestState<Req, Res> extends Known {
  readonly req: Req
  readonly res: Res
  readonly stages: Stages
}

/** Everything that the adapters share: from a request to a subject, and from a decision to a response. */
export class HttpLimiter<Req extends HttpRequest, Res> {
  readonly engine: Engine
  readonly #addresses: Addresses<Req>
  readonly #subjects: Subjects
  readonly #responder: Responder<Req, Res>
  /** The stages of each plan, under one policy. */
  #stages: { policy: CompiledPolicy; byPlan: Map<Plan, Stages> } | undefined

  /** `options` have passed their schema. With `only`, all rules are decided at that moment. */
  constructor(
    private readonly framework: Framework<Req, Res>,
    private readonly options: HttpOptions<Req, Res>,
    private readonly only: Moment | undefined,
  ) {
    const supplied = new Set([...BUILT_IN, ...Object.keys(options.identify ?? {})])
    this.#responder = new Responder(framework, options)
    this.engine = new Engine(options, { supplied, sendsHeaders: options.headers !== false })
    this.#subjects = new Subjects(this.engine)
    this.#addresses = new Addresses(framework, this.engine.log, options.identify?.ip !== undefined)
  }

  /**
   * Call before anything is awaited: the address is gone after a disconnect. If it is gone already, the request
   * ends here and the result is undefined, since serving it would let a client escape its limits by leaving.
   */
  addressOf(req: Req, res: Res): string | undefined {
    const ip = this.#addresses.of(req)
    if (ip === undefined) this.framework.raw(res).destroy()
    return ip
  }

  visit(
    req: Req,
    res: Res,
    ip: string,
    method: string,
    endpoint: string,
    plan: Plan,
  ): RequestState<Req, Res> {
    return { req, res, stages: this.#stagesOf(plan), subject: { ip, endpoint, method }, cost: 1 }
  }

  /** Decides the rules of one moment, and then calls `next` or answers the request. */
  pass(visit: RequestState<Req, Res>, moment: Moment, next: Next): void {
    const stage = visit.stages[moment]
    if (!stage) {
      next()
      return
    }
    let decision: Decision | Promise<Decision>
    try {
      decision = this.#decide(visit, stage)
    } catch (error) {
      next(asError(error))
      return
    }
    // A promise, unlike a callback from the batch, continues in the async context of its own request.
    if (decision instanceof Promise) {
      decision.then(
        (made) => this.#resume(visit, stage, made, next),
        (error: unknown) => next(asError(error)),
      )
    } else {
      this.#act(visit, stage, decision, next)
    }
  }

  #resume(visit: RequestState<Req, Res>, stage: Stage, decision: Decision, next: Next): void {
    try {
      this.#act(visit, stage, decision, next)
    } catch (error) {
      next(asError(error))
    }
  }

  #stagesOf(plan: Plan): Stages {
    const policy = this.engine.policy.current
    if (this.#stages?.policy !== policy) this.#stages = { policy, byPlan: new Map() }
    const { byPlan } = this.#stages
    let stages = byPlan.get(plan)
    if (!stages) {
      const { identify = {}, cost } = this.options
      stages = stagesOf(plan, policy, { identify, cost, only: this.only })
      byPlan.set(plan, stages)
    }
    return stages
  }

  #decide(visit: RequestState<Req, Res>, stage: Stage): Decision | Promise<Decision> {
    const skipped = stage.plan !== EXEMPT && this.options.skip?.(visit.req)
    if (isThenable(skipped))
      return Promise.resolve(skipped).then((answer) => this.#readAndAsk(visit, stage, answer))
    return this.#readAndAsk(visit, stage, skipped)
  }

  #readAndAsk(visit: RequestState<Req, Res>, stage: Stage, skipped: unknown): Decision | Promise<Decision> {
    visit.cost = stage.cost
    const reading = this.#subjects.read(visit, skipped ? stage.screening : stage.readings)
    const plan = skipped ? EXEMPT : stage.plan
    return reading ? reading.then(() => this.#ask(visit, stage, plan)) : this.#ask(visit, stage, plan)
  }

  #ask({ subject, cost }: RequestState<Req, Res>, stage: Stage, plan: Plan): Decision | Promise<Decision> {
    if (plan !== EXEMPT) {
      for (const attribute of stage.keys) this.#subjects.notePresence(attribute, subject[attribute])
      if (subject.ip === NO_ADDRESS && countsByAddress(plan, subject)) this.#addresses.warnOfNone()
    }
    return this.engine.decide({ subject, attributes: subject, plan, cost, op: CONSUME })
  }

  #act(visit: RequestState<Req, Res>, stage: Stage, decision: Decision, next: Next): void {
    const { req, res } = visit
    const own = checksOf(decision)!
    const checks = req.rateLimit ? this.#merge(visit, decision, own) : own
    if (checks === own) req.rateLimit = decision
    if (!decision.allowed) {
      this.#responder.refuse(req, res, req.rateLimit!, checks, (error) => next(asError(error)))
      return
    }

    this.#responder.writeQuota(res, checks)
    const raw = this.framework.raw(res)
    if (stage.awaitsOutcome) {
      const ended = { req, res, raw, isFailure: this.options.isFailure }
      onClose(raw, req.socket, () => applyOutcome(this.engine, own, ended))
    }
    if (decision.delayMs > 0) {
      const timer = setTimeout(next, decision.delayMs)
      onClose(raw, req.socket, () => clearTimeout(timer))
    } else if (!stage.awaitsOutcome || !req.socket.destroyed) {
      // A client that has left has given up its slot, so its handler must not run without one.
      next()
    }
  }

  /** Makes `req.rateLimit` speak for earlier stages and limiters too. Returns the checks behind it. */
  #merge(
    { req, res, subject }: RequestState<Req, Res>,
    decision: Decision,
    own: readonly Check[],
  ): readonly Check[] {
    const before = req.rateLimit!
    let earlier = checksOf(before)
    if (!earlier || (own.length === 0 && !decision.allowed)) return own

    if (
      before.subject === subject &&
      own.length === 0 &&
      this.engine.policy.current.exempt?.matches(subject)
    ) {
      // Only now, after authentication, is the caller known to be exempt.
      const mine = (check: Check) => check.counter.owner === this.engine.context
      for (const check of earlier.filter(mine)) this.engine.charges.giveBack(check)
      earlier = earlier.filter((check) => !mine(check))
      this.#responder.removeQuota(res)
    }
    const checks = [...earlier, ...own]
    const both = before.subject === subject ? subject : { ...(before.subject as object), ...subject }
    req.rateLimit = decisionOf(both, checks)
    req.rateLimit.degraded ||= before.degraded || decision.degraded
    return checks
  }
}

function countsByAddress({ rules }: Plan, subject: Subject): boolean {
  return rules.some(({ by }) => by.some((name) => name === 'ip' || !subject[name]))
}

/** Both frameworks take some values that are no Error, such as undefined, as leave to go on. */
function asError(thrown: unknown): Error {
  return typeof thrown === 'object' && thrown !== null ? (thrown as Error) : new Error(String(thrown))
}
