import type { Log } from '../base/log.js'
import type { CompiledPolicy } from '../policy/compile.js'
import type { RuleOptions } from '../policy/policy.js'
import { countsByOutcome, sendsBody } from '../policy/responses.js'

const FUNCTIONS = [
  { field: 'isFailure', isCalledBy: countsByOutcome, needs: "count: 'failures' or 'successes'" },
  { field: 'onLimit', isCalledBy: sendsBody, needs: "response: 'reject'" },
] as const

/**
 * Warns of an `isFailure` or `onLimit` that no rule of the policy calls. It is not an error, because a later policy
 * or route may have a rule that does.
 */
export function warnOfUncalledFunctions(
  { rules }: CompiledPolicy,
  topLevel: { isFailure?: unknown; onLimit?: unknown },
  log: Log,
): void {
  const all: RuleOptions[] = rules.map(({ options }) => options)
  if (all.length === 0) return
  for (const { field, isCalledBy, needs } of FUNCTIONS) {
    const functionOf = (rule: RuleOptions) => rule[field] ?? topLevel[field]
    const called = new Set(all.filter(isCalledBy).map(functionOf))
    if (all.map(functionOf).some((given) => given && !called.has(given)))
      log.warnOnce(`an \`${field}\` is never called: it needs a rule with ${needs}`)
  }
}
