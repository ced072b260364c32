import { onlyStage, type Staging } from '../../http/stages.js'

export type Hook = 'onRequest' | 'preValidation' | 'preHandler'

/** The hooks in which rules are decided, in Fastify's order. */
export const STAGES: Readonly<Record<Hook, number>> = { onRequest: 0, preValidation: 1, preHandler: 2 }

/**
 * Rules by address come first, to limit calls of authentication. A rule that counts failures needs the body, and must
 * come before the authentication whose failures it counts. The rest come last, and so can see the user.
 */
const AROUND_AUTHENTICATION: Staging = {
  first: STAGES.onRequest,
  last: STAGES.preHandler,
  stageOf(rule, isEarly) {
    if (isEarly) return STAGES.onRequest
    return rule.options.count === 'failures' ? STAGES.preValidation : STAGES.preHandler
  },
}

export const stagingOf = (hook: Hook | undefined) => (hook ? onlyStage(STAGES[hook]) : AROUND_AUTHENTICATION)
