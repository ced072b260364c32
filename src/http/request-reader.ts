import { isMapping } from '../base/validation.js'
import type { Mode } from '../core/check.js'
import type { Subject } from '../core/subject.js'
import { type Engine, Question } from '../limiter/engine.js'
import type { Requests } from '../limiter/limiter.js'
import { EXEMPT } from '../policy/compile.js'
import { requireCost } from '../policy/cost.js'
import { needsOf } from '../policy/needs.js'
import type { Need } from '../policy/per-caller.js'
import type { CompiledRule } from '../policy/rule.js'
import type { HttpOptions } from './options.js'
import { readingsOf } from './readings.js'
import { ONE_STAGE, Stages } from './stages.js'
import type { RequestState, Subjects } from './subjects.js'

const NO_STAGE = { rulesFrom: -1 }

/** Lets a limiter's methods take a request in place of a subject, and reads it as the middleware would. */
export class RequestReader<Req> implements Requests {
  readonly #stages: Stages

  constructor(
    private readonly engine: Engine,
    private readonly options: Pick<HttpOptions<Req, never>, 'identify' | 'cost' | 'skip'>,
    private readonly subjects: Subjects,
    private readonly begin: (req: Req) => RequestState<Req>,
  ) {
    const { identify = {}, cost } = options
    this.#stages = new Stages({ identify, cost, staging: ONE_STAGE })
  }

  /** A request has `headers`, and Hono's context has `req`. A subject has neither, since no attribute is an object. */
  isRequest(given: unknown): boolean {
    return isMapping(given) && (isMapping(given.headers) || isMapping(given.req))
  }

  async questionOf(req: unknown, givenCost: unknown, mode: Mode): Promise<Question> {
    const { policy } = this.engine
    const request = this.begin(req as Req)
    const stage = this.#stages.of(request.plan, policy.current)[0]!
    const { skip } = this.options
    const skipped = skip && stage.plan !== EXEMPT && (await this.subjects.call(skip, request))
    const readings = skipped ? stage.denyReadings : stage.readings
    request.cost = givenCost === undefined ? stage.cost : requireCost(givenCost, policy.units)
    await this.subjects.read(
      request,
      stage,
      givenCost === undefined ? readings : readings.filter(({ attribute }) => attribute !== undefined),
    )
    const { subject, cost } = request
    return new Question(subject, subject, skipped ? EXEMPT : stage.plan, cost, mode)
  }

  async subjectOf(
    req: unknown,
    rulesFor: (endpoint: unknown) => readonly CompiledRule[],
    withValues: boolean,
  ): Promise<Subject> {
    const request = this.begin(req as Req)
    const read = (needs: readonly Need[]) =>
      this.subjects.read(request, NO_STAGE, readingsOf(needs, this.options.identify ?? {}))
    await read([{ attribute: 'ip' }])

    // A rule of another route may read what this request does not have, such as a field of a body.
    const rules = rulesFor(request.subject.endpoint)
    const errors = new Map<CompiledRule, unknown>()
    for (const rule of rules) {
      try {
        await read(rule.keyNeeds)
      } catch (error) {
        errors.set(rule, error)
      }
    }
    if (errors.size > 0 && errors.size === rules.length) throw errors.get(rules[0]!)
    if (!withValues) return request.subject
    await read(needsOf(this.engine.policy.current.exempt?.attributes))
    for (const rule of rules) if (!errors.has(rule)) await read(rule.needsForUsage)
    return request.subject
  }
}
