import { CONSUME } from '../core/check.js'
import type { Decision } from '../limiter/decision.js'
import { Question } from '../limiter/engine.js'
import type { Plan } from '../policy/compile.js'
import type { Stage } from './stages.js'
import type { RequestState } from './subjects.js'

/** One stage of a request. It holds what it takes to make a result of the decision, which spares each request a closure. */
export class StageQuestion<Req> extends Question {
  constructor(
    readonly request: RequestState<Req>,
    readonly stage: Stage,
    plan: Plan,
    readonly earlier: Decision | undefined,
  ) {
    super(request.subject, request.subject, plan, request.cost, CONSUME)
  }
}
