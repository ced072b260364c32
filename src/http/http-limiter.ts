import type { Eventually } from '../base/eventually.js'
import { isThenable } from '../base/synchronous.js'
import type { Outcome } from '../core/outcome.js'
import { BUILT_IN, joinSubjects, type Subject } from '../core/subject.js'
import { backendOf } from '../limiter/backend.js'
import { type Decision, decisionOf, outcomesOf } from '../limiter/decision.js'
import { Engine } from '../limiter/engine.js'
import { type Limiter, limiterOn } from '../limiter/limiter.js'
import { EXEMPT, type Plan } from '../policy/compile.js'
import { requireCost } from '../policy/cost.js'
import type { RouteTable } from '../policy/route-table.js'
import { ruleOf } from '../policy/rule.js'
import { Endpoints, type Lazy, methodOf, valueOfLazy } from './endpoint.js'
import { Finisher } from './finish.js'
import { NO_QUOTA_HEADERS, type QuotaHeaders, quotaHeaders } from './headers.js'
import { LazySubject } from './lazy-subject.js'
import type { HttpOptions } from './options.js'
import { Refusals } from './refusal.js'
import { RequestReader } from './request-reader.js'
import type { HeaderChanges, Result } from './result.js'
import { StageQuestion } from './stage-question.js'
import { ONE_STAGE, type Stage, Stages, type Staging } from './stages.js'
import { type HttpSubject, RequestState, Subjects } from './subjects.js'
import { warnOfUncalledFunctions } from './uncalled-functions.js'

/** What an adapter reads from a request, before anything is awaited. */
export interface Arrival<Req> {
  /** What the user's functions get first. */
  readonly req: Req
  /** What they get after it, if anything. */
  readonly moreArguments?: readonly unknown[]
  readonly ip: string
  readonly method: string
  /** The path as the handler sees it: decoded, and without the query. */
  readonly path: Lazy<string>
  /** The pattern of the route that will serve it, if the framework tells. */
  readonly pattern?: Lazy<string | undefined>
}

/** How each limiter writes its quota headers, for another one on the same request that has to write them again. */
const quotaHeadersOf = new WeakMap<Engine['context'], QuotaHeaders>()

/**
 * What all adapters share: from a request to a subject, and from a decision to headers and a refusal.
 * It only returns results, and the adapter applies them. Its methods return a promise only if they had to wait.
 */
export class HttpLimiter<Req, Res> {
  readonly engine: Engine
  readonly #endpoints = new Endpoints()
  readonly #stages: Stages
  readonly #subjects: Subjects
  readonly #quotaHeaders: QuotaHeaders
  readonly #refusals: Refusals<Req, Res>
  readonly #finisher: Finisher

  /** `options` have passed their schema. `builtIn` are the attributes that the adapter supplies. */
  constructor(
    private readonly options: HttpOptions<Req, Res>,
    staging: Staging = ONE_STAGE,
    builtIn = BUILT_IN,
  ) {
    const { identify = {}, cost, headers = 'x-ratelimit', clock = () => Date.now() } = options
    const supplied = new Set([...builtIn, ...Object.keys(identify)])
    this.#quotaHeaders = quotaHeaders(headers, clock)
    this.#refusals = new Refusals(options, this.#quotaHeaders, clock)
    this.engine = new Engine(options, backendOf(options), { supplied, sendsHeaders: headers !== false })
    quotaHeadersOf.set(this.engine.context, this.#quotaHeaders)
    try {
      if (typeof cost === 'object') requireCost(cost, this.engine.policy.units)
    } catch (error) {
      void this.engine.close()
      throw error
    }
    this.#stages = new Stages({
      identify,
      cost,
      staging,
      onFirstUse: (policy) => warnOfUncalledFunctions(policy, options, this.engine.log),
    })
    this.#subjects = new Subjects(this.engine)
    this.#finisher = new Finisher(this.engine, options.isFailure as never)
  }

  /** The limiter that the adapter hands out. `begin` starts a request that it is given as a subject. */
  limiter(begin: (req: Req) => RequestState<Req>, onUse?: (rule?: string) => void): Limiter<Req> {
    return limiterOn(this.engine, new RequestReader(this.engine, this.options, this.#subjects, begin), onUse)
  }

  /** Decides a request in one stage. `earlier` is what other limiters have decided about it. */
  check(arrival: Arrival<Req>, earlier: Decision | undefined): Eventually<Result<Req, Res>> {
    const { loading } = this.engine.policy
    if (loading) return loading.then(() => this.check(arrival, earlier))
    return this.decide(this.begin(arrival), 0, earlier)
  }

  /** Starts a request that is decided in stages. Wait for `engine.policy.loading` first. */
  begin({ req, moreArguments, ip, method: given, path, pattern }: Arrival<Req>): RequestState<Req> {
    const policy = this.engine.policy.current
    const method = methodOf(given)
    if (typeof pattern === 'function' && !policy.table && !policy.readsPaths) {
      const subject = LazySubject.of(ip, method, () => this.#endpoints.of(method, pattern(), path, undefined))
      return this.beginWith(req, subject, policy.base, moreArguments)
    }
    const subject = this.subjectAt(ip, method, valueOfLazy(pattern), path, policy.table)
    return this.beginWith(req, subject, policy.planFor(subject.endpoint), moreArguments)
  }

  /** A request's first attributes. `table` may name its path more closely than the route's `pattern` does. */
  subjectAt(
    ip: string,
    method: string,
    pattern: string | undefined,
    path: Lazy<string>,
    table: RouteTable | undefined,
  ): { ip: string; endpoint: string; method: string } {
    const policy = this.engine.policy.current
    const knownPath = policy.readsPaths ? valueOfLazy(path) : undefined
    const subject = { ip, endpoint: this.#endpoints.of(method, pattern, knownPath ?? path, table), method }
    if (knownPath !== undefined) policy.notePath(subject, knownPath)
    return subject
  }

  /** As `begin`, for an adapter that finds endpoints and plans itself. */
  beginWith(
    req: Req,
    subject: HttpSubject,
    plan: Plan,
    moreArguments?: readonly unknown[],
  ): RequestState<Req> {
    const stages = this.#stages.of(plan, this.engine.policy.current)
    return new RequestState(req, moreArguments, subject, plan, stages)
  }

  /** Decides the rules of one stage, which must be in `request.stages`. Fails if a user's function does. */
  decide(
    request: RequestState<Req>,
    index: number,
    earlier: Decision | undefined,
  ): Eventually<Result<Req, Res>> {
    const stage = request.stages[index]!
    const { skip } = this.options
    const skipped = skip !== undefined && stage.plan !== EXEMPT && this.#subjects.call(skip, request)
    return isThenable(skipped)
      ? Promise.resolve(skipped).then((answer) => this.#readAndAsk(request, stage, answer, earlier))
      : this.#readAndAsk(request, stage, skipped, earlier)
  }

  /** Whether this limiter has counted the request already. One that is mounted twice may see it again. */
  hasCounted(earlier: Decision | undefined): boolean {
    return earlier !== undefined && (outcomesOf(earlier)?.some((outcome) => this.#owns(outcome)) ?? false)
  }

  #readAndAsk(
    request: RequestState<Req>,
    stage: Stage,
    skipped: unknown,
    earlier: Decision | undefined,
  ): Eventually<Result<Req, Res>> {
    request.cost = stage.cost
    const reading = this.#subjects.read(request, stage, skipped ? stage.denyReadings : stage.readings)
    const plan = skipped ? EXEMPT : stage.plan
    return reading
      ? reading.then(() => this.#ask(new StageQuestion(request, stage, plan, earlier)))
      : this.#ask(new StageQuestion(request, stage, plan, earlier))
  }

  #ask(question: StageQuestion<Req>): Eventually<Result<Req, Res>> {
    if (question.plan !== EXEMPT) this.#subjects.warnOfNoAddress(question.request.subject, question.plan)
    return this.engine.decideThen(question, this.#resultOf)
  }

  readonly #resultOf = (
    made: Decision,
    { request, stage, earlier }: StageQuestion<Req>,
  ): Result<Req, Res> => {
    const own = made.allowed || !stage.awaitsEnd ? made : this.#withShortWaits(made)
    const ownOutcomes = outcomesOf(own)!
    // Only now, after authentication, may the caller turn out to be exempt.
    const isExemptNow =
      own.allowed &&
      ownOutcomes.length === 0 &&
      this.hasCounted(earlier) &&
      stage !== request.stages.find(Boolean) &&
      this.engine.policy.current.exempt?.matches(request.subject) === true
    const decision = earlier ? this.#merge(earlier, own, isExemptNow) : own
    const outcomes = outcomesOf(decision)!
    if (!own.allowed) return this.#refusals.resultOf(decision, outcomes)

    const written = earlier && earlier === request.decision ? outcomesOf(earlier) : undefined
    request.decision = decision
    return {
      decision,
      headers: isExemptNow ? this.#replacedHeaders(outcomes) : this.#quotaHeaders(outcomes, written),
      refusal: undefined,
      delayMs: own.delayMs,
      holdsSlot: stage.hasSlots,
      awaitsStatus: stage.hasAttempts,
      finish:
        stage.awaitsEnd && ownOutcomes.length > 0 ? this.#finisher.start(request, ownOutcomes) : undefined,
    }
  }

  /** Removes all quota headers, and writes those of the outcomes that are left, in each limiter's formats. */
  #replacedHeaders(outcomes: readonly Outcome[]): HeaderChanges {
    const others = outcomes.map((outcome) => quotaHeadersOf.get(ruleOf(outcome).context)?.(outcomes))
    return Object.assign({}, NO_QUOTA_HEADERS, ...others, this.#quotaHeaders(outcomes))
  }

  /** Shortens the wait of a denial that is due only to requests that have not ended. */
  #withShortWaits(denial: Decision): Decision {
    const outcomes = outcomesOf(denial)!
    const reviewed = outcomes.map((outcome) => this.#finisher.attempts.withShortWait(outcome))
    return reviewed.every((outcome, i) => outcome === outcomes[i])
      ? denial
      : decisionOf(denial.subject, reviewed)
  }

  /** One decision for this stage and all before it. With `givesBack`, this limiter's earlier charges are undone. */
  #merge(earlier: Decision, own: Decision, givesBack: boolean): Decision {
    const ownOutcomes = outcomesOf(own)!
    let before = outcomesOf(earlier)
    if (!before || (ownOutcomes.length === 0 && !own.allowed)) return own
    if (givesBack) {
      for (const outcome of before) if (this.#owns(outcome)) this.engine.charges.giveBack(outcome)
      before = before.filter((outcome) => !this.#owns(outcome))
    }
    const subject =
      earlier.subject === own.subject
        ? own.subject
        : joinSubjects(earlier.subject as Subject, own.subject as Subject)
    const merged = decisionOf(subject, [...before, ...ownOutcomes])
    merged.degraded ||= earlier.degraded || own.degraded
    return merged
  }

  #owns(outcome: Outcome): boolean {
    return ruleOf(outcome).context === this.engine.context
  }
}
