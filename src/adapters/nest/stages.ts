import type { CanActivate, ExecutionContext } from '@nestjs/common'
import type { Staging } from '../../http/stages.js'

export const BEFORE_GUARDS = 0
export const AFTER_GUARDS = 1

/**
 * Rules by address come first, to limit calls of authentication, and so do rules that count its failures. The rest come
 * last, and so can see the user. So do slots and successes: nothing tells us when a guard rejects a message.
 */
export const AROUND_GUARDS: Staging = {
  first: BEFORE_GUARDS,
  last: AFTER_GUARDS,
  stageOf({ options: { count }, counter }, isEarly) {
    if (count === 'successes' || counter.traits.family === 'slots') return AFTER_GUARDS
    return isEarly || count === 'failures' ? BEFORE_GUARDS : AFTER_GUARDS
  },
}

/** All guards of one call get the same context, which carries the second stage from our first guard to our last. */
export type Staged = ExecutionContext & { afterGuards?: () => Promise<boolean> }

/** It holds nothing of one app, since it is kept on methods, which several apps in a process may share. */
export const lastGuard: CanActivate = { canActivate: (context: Staged) => context.afterGuards?.() ?? true }
