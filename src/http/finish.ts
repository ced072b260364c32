import { messageOf } from '../base/errors.js'
import { isThenable } from '../base/synchronous.js'
import { CHARGED, type Outcome } from '../core/outcome.js'
import { isSlot } from '../limiter/charges.js'
import type { Engine } from '../limiter/engine.js'
import type { RuleOptions } from '../policy/policy.js'
import { countsByOutcome } from '../policy/responses.js'
import { ruleOf } from '../policy/rule.js'
import { OpenAttempts } from './attempts.js'
import type { Ending } from './result.js'
import type { RequestState } from './subjects.js'

const SWITCHING_PROTOCOLS = 101

/** Frees a request's slots when it ends, and gives back the charges of rules that do not count its outcome. */
export class Finisher {
  readonly attempts = new OpenAttempts()

  /** `isFailure` is the limiter's, for rules without their own. */
  constructor(
    private readonly engine: Engine,
    private readonly isFailure: RuleOptions['isFailure'],
  ) {}

  /** Returns the `finish` of a request that was allowed. */
  start(
    { req, mayEndUnseen }: Pick<RequestState, 'req' | 'mayEndUnseen'>,
    outcomes: readonly Outcome[],
  ): (ending: Ending<unknown>) => void {
    const charges = new Set(outcomes.filter(({ verdict }) => verdict === CHARGED))
    // An attempt that is never closed would be kept, and shorten its client's waits, for ever.
    const attempts = mayEndUnseen ? undefined : this.attempts
    for (const charge of charges) if (isAttempt(charge)) attempts?.open(charge)
    for (const charge of charges) this.engine.charges.awaitEnd(charge)
    return (ending) => {
      for (const charge of charges) {
        if (ending.continues && !this.#isKnownFrom(ending, charge)) continue
        charges.delete(charge)
        if (isSlot(charge)) void this.engine.charges.giveBack(charge)
        else if (isAttempt(charge)) void this.#finishAttempt(charge, req, ending, attempts)
      }
    }
  }

  /** Whether the status alone settles a charge. `isFailure` waits for the whole response, except after a handshake. */
  #isKnownFrom({ answer }: Ending<unknown>, charge: Outcome): boolean {
    const { isFailure = this.isFailure } = ruleOf(charge).options
    return isAttempt(charge) && (!isFailure || answer?.status === SWITCHING_PROTOCOLS)
  }

  async #finishAttempt(
    charge: Outcome,
    req: unknown,
    ending: Ending<unknown>,
    attempts: OpenAttempts | undefined,
  ): Promise<void> {
    const { charges, log } = this.engine
    try {
      const stays = this.#staysCharged(ruleOf(charge).options, req, ending)
      // It stays open until Redis has the refund, since a denial may be on its way back in the meantime.
      if (!(isThenable(stays) ? await stays : stays)) await charges.giveBack(charge)
    } catch (error) {
      log.warnOnce('isFailure', `isFailure threw, so the request stays charged: ${messageOf(error)}`)
    }
    attempts?.close(charge)
  }

  #staysCharged(
    { count, isFailure = this.isFailure }: RuleOptions,
    req: unknown,
    { answer, decision }: Ending<unknown>,
  ) {
    // A request that a later rule denied has no outcome of its own.
    if (decision?.allowed === false) return !answer
    if (!answer) return true
    // A redirect may follow a wrong password as well as a right one, so it stays charged under either count.
    if (!isFailure) return count === 'failures' ? !isSuccess(answer.status) : answer.status < 400

    const isCounted = (failed: unknown) => Boolean(failed) === (count === 'failures')
    const failed = isFailure(req, answer.res)
    return isThenable(failed) ? Promise.resolve(failed).then(isCounted) : isCounted(failed)
  }
}

const isAttempt = (charge: Outcome) => !isSlot(charge) && countsByOutcome(ruleOf(charge).options)

const isSuccess = (status: number) =>
  (status >= 200 && status < 300) || status === 304 || status === SWITCHING_PROTOCOLS
