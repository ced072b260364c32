import type { Decision, RuleResult } from '../core/decision.js'
import {
  BLOCKED,
  denies,
  isCounted,
  LIMITED,
  NEVER,
  type Outcome,
  UNAVAILABLE,
  UNDECIDED,
} from '../core/outcome.js'
import type { Subject } from '../core/subject.js'
import { withKey } from '../policy/rule.js'

export type { Decision, RuleResult }

/** A decision that knows the outcomes behind it, which is what `settle` needs, and shows nothing of them. */
class FullDecision implements Decision {
  declare allowed: boolean
  declare reason?: Decision['reason']
  declare subject: Subject | string
  declare rule?: string
  declare limit?: number
  declare remaining?: number
  declare resetMs?: number
  declare retryAfterMs?: number
  declare delayMs: number
  declare degraded: boolean
  declare rules: RuleResult[]
  /** A lone outcome is put in a list when that is first asked for. */
  #outcomes: Outcome | readonly Outcome[]
  /** The client key of a lone outcome whose check has none. */
  readonly #key: string | undefined

  constructor(
    subject: Subject | string,
    outcomes: Outcome | readonly Outcome[],
    tightest: RuleResult | undefined,
    delayMs: number,
    degraded: boolean,
    rules: RuleResult[],
    key?: string,
  ) {
    this.#outcomes = outcomes
    this.#key = key
    this.allowed = true
    this.subject = subject
    if (tightest) {
      this.rule = tightest.rule
      this.limit = tightest.limit
      this.remaining = tightest.remaining
      this.resetMs = tightest.resetMs
    }
    this.delayMs = delayMs
    this.degraded = degraded
    this.rules = rules
  }

  static outcomesOf(decision: unknown): readonly Outcome[] | undefined {
    if (typeof decision !== 'object' || decision === null || !(#outcomes in decision)) return undefined
    const outcomes = decision.#outcomes
    if (!('check' in outcomes)) return outcomes
    decision.#outcomes = [decision.#key ? withKey(outcomes, decision.#key) : outcomes]
    return decision.#outcomes
  }
}

export function decisionOf(subject: Subject | string, outcomes: readonly Outcome[]): Decision {
  const tightest = tightestOf(outcomes)
  const rules: RuleResult[] = new Array(outcomes.length)
  let tightestResult: RuleResult | undefined
  let counted = 0
  let delayMs = 0
  let degraded = false
  for (let i = 0; i < outcomes.length; i++) {
    const outcome = outcomes[i]!
    degraded ||= outcome.degraded
    if (!isCounted(outcome)) continue
    const result = new Result(outcome)
    rules[counted++] = result
    if (outcome === tightest) tightestResult = result
    if (outcome.waitMs > delayMs && result.allowed && !result.dryRun) delayMs = outcome.waitMs
  }
  if (counted < outcomes.length) rules.length = counted
  const decision = new FullDecision(subject, outcomes, tightestResult, delayMs, degraded, rules)
  if (tightest && denies(tightest)) deny(decision, tightest)
  return decision
}

/**
 * As `decisionOf`, for the counted outcome of one rule that is no dry run. There is nothing to sum up.
 * `key` is for the outcome of a rule's `usual` check.
 */
export function decisionOfOne(subject: Subject | string, outcome: Outcome, key?: string): Decision {
  const result = new Result(outcome)
  // No literal either: see `Result`.
  const rules: RuleResult[] = new Array(1)
  rules[0] = result
  const decision = new FullDecision(subject, outcome, result, outcome.waitMs, outcome.degraded, rules, key)
  if (!result.allowed) deny(decision, outcome)
  return decision
}

function deny(decision: Decision, denial: Outcome): void {
  decision.allowed = false
  decision.delayMs = 0
  decision.reason = reasonOf(denial)
  if (denial.verdict !== NEVER) decision.retryAfterMs = denial.waitMs
}

/** The outcomes behind a decision; undefined for anything else, such as a copy of one. */
export const outcomesOf = FullDecision.outcomesOf

/** The outcome that speaks for all: the denial with the longest wait, else the one with least left. */
export function tightestOf(outcomes: readonly Outcome[]): Outcome | undefined {
  let tightest: Outcome | undefined
  for (let i = 0; i < outcomes.length; i++) {
    const outcome = outcomes[i]!
    if (outcome.verdict === UNDECIDED || outcome.check.counter.dryRun) continue
    if (!tightest || isTighter(outcome, tightest)) tightest = outcome
  }
  return tightest
}

function isTighter(one: Outcome, other: Outcome): boolean {
  if (denies(one) !== denies(other)) return denies(one)
  if (denies(one)) return other.verdict !== NEVER && (one.verdict === NEVER || one.waitMs > other.waitMs)
  return one.remaining < other.remaining || (one.remaining === other.remaining && one.resetMs > other.resetMs)
}

function reasonOf({ verdict, check }: Outcome): Decision['reason'] {
  if (verdict === UNAVAILABLE) return 'store-error'
  if (verdict === BLOCKED) return 'blocked'
  return verdict === NEVER && check.limit > 0 ? 'too-costly' : 'limit'
}

function fillResult(this: RuleResult, { check, verdict, used, remaining, resetMs, waitMs }: Outcome): void {
  this.rule = check.counter.rule
  this.allowed = verdict < LIMITED
  this.used = used
  this.limit = check.burst
  this.remaining = remaining
  this.resetMs = resetMs
  if (verdict === LIMITED || verdict === BLOCKED) this.retryAfterMs = waitMs
  if (check.counter.dryRun) this.dryRun = true
}
fillResult.prototype = Object.prototype

/** Makes a plain object. It is no literal, since V8 would take those for long-lived once many decisions are made at once. */
const Result = fillResult as unknown as new (outcome: Outcome) => RuleResult
