import { messageOf } from '../base/errors.js'
import { traitsOf } from '../core/algorithms/index.js'
import { CHARGED, type Outcome } from '../core/outcome.js'
import type { Engine } from '../limiter/engine.js'
import type { RuleOptions } from '../policy/policy.js'
import { ruleOf } from '../policy/rule.js'
import type { Ending } from './result.js'
import { isThenable } from './subjects.js'

type IsFailure = NonNullable<RuleOptions['isFailure']>

/** Frees a request's slots when it ends, and gives back the charges of rules that do not count its outcome. */
export class Finisher {
  /** `isFailure` is the limiter's, for rules without their own. */
  constructor(
    private readonly engine: Engine,
    private readonly isFailure: IsFailure | undefined,
  ) {}

  /** Returns the `finish` of a request that was allowed. */
  start(req: unknown, outcomes: readonly Outcome[]): (ending: Ending<unknown>) => void {
    return (ending) => {
      for (const outcome of outcomes) if (outcome.verdict === CHARGED) void this.#finish(outcome, req, ending)
    }
  }

  async #finish(outcome: Outcome, req: unknown, ending: Ending<unknown>): Promise<void> {
    const { charges, log } = this.engine
    try {
      const keeps = this.#staysCharged(ruleOf(outcome).options, req, ending)
      if (!(isThenable(keeps) ? await keeps : keeps)) charges.giveBack(outcome)
    } catch (error) {
      log.warnOnce('isFailure', `isFailure threw, so the request stays charged: ${messageOf(error)}`)
    }
  }

  #staysCharged(rule: RuleOptions, req: unknown, { answer, decision }: Ending<unknown>) {
    const { algorithm, count = 'all', isFailure = this.isFailure } = rule
    if (traitsOf(algorithm).family === 'slots') return false
    if (count === 'all' || !answer) return true
    // A request that a later rule denied has no outcome of its own.
    if (decision?.allowed === false) return false
    // A redirect may follow a wrong password as well as a right one, so it stays charged under either count.
    if (!isFailure) return count === 'failures' ? !isSuccess(answer.status) : answer.status < 400

    const isCounted = (failed: unknown) => Boolean(failed) === (count === 'failures')
    const failed = isFailure(req, answer.res)
    return isThenable(failed) ? Promise.resolve(failed).then(isCounted) : isCounted(failed)
  }
}

const isSuccess = (status: number) => (status >= 200 && status < 300) || status === 304
