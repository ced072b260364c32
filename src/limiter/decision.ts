import { BLOCKED, type Check, LIMITED, NEVER, UNAVAILABLE, UNDECIDED } from '../core/store.js'
import type { Subject } from '../core/subject.js'

/** What one rule made of a request. */
export interface RuleResult {
  rule: string
  /** For a dry-run rule, whether it would have allowed it. */
  allowed: boolean
  limit: number
  remaining: number
  resetMs: number
  retryAfterMs?: number
  dryRun?: true
}

export interface Decision {
  allowed: boolean
  reason?: 'limit' | 'blocked' | 'too-costly' | 'forbidden' | 'store-error'
  /** As it was passed, or on HTTP as it was read from the request. */
  subject: Subject | string
  /** The denying rule with the longest wait, else the one with least left. Absent when nothing was counted. */
  rule?: string
  /** That rule's capacity: `burst` for the buckets. */
  limit?: number
  remaining?: number
  /** For buckets, until full; for aligned windows, until it ends; for logs, until the oldest leaves. */
  resetMs?: number
  /** Only on a denial that waiting can fix. */
  retryAfterMs?: number
  /** For `leaky-bucket`: wait this long first. The adapters and `acquire` do. */
  delayMs: number
  /** Decided without Redis. */
  degraded: boolean
  rules: RuleResult[]
}

/** A decision that knows the checks behind it, which is what `settle` needs, and shows nothing of them. */
class CheckedDecision implements Decision {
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
  readonly #checks: readonly Check[]

  constructor(subject: Subject | string, checks: readonly Check[]) {
    let delayMs = 0
    let degraded = false
    let allCounted = true
    for (let i = 0; i < checks.length; i++) {
      const check = checks[i]!
      degraded ||= check.degraded
      allCounted &&= isCounted(check)
      if (check.waitMs > delayMs && check.verdict < LIMITED && !check.counter.dryRun) delayMs = check.waitMs
    }
    const tightest = tightestOf(checks)
    const denial = tightest?.denies ? tightest : undefined
    this.#checks = checks
    this.allowed = !denial
    this.subject = subject
    if (tightest && isCounted(tightest)) {
      this.rule = tightest.counter.rule
      this.limit = tightest.burst
      this.remaining = tightest.remaining
      this.resetMs = tightest.resetMs
    }
    this.delayMs = denial ? 0 : delayMs
    this.degraded = degraded
    this.rules = (allCounted ? checks : checks.filter(isCounted)).map(resultOf)
    if (denial) this.reason = reasonOf(denial)
    if (denial && denial.verdict !== NEVER) this.retryAfterMs = denial.waitMs
  }

  static checksOf(decision: unknown): readonly Check[] | undefined {
    return typeof decision === 'object' && decision !== null && #checks in decision
      ? decision.#checks
      : undefined
  }
}

export function decisionOf(subject: Subject | string, checks: readonly Check[]): Decision {
  return new CheckedDecision(subject, checks)
}

/** The checks behind a decision; undefined for anything else, such as a copy of one. */
export const checksOf = CheckedDecision.checksOf

/** Whether there are numbers to report. */
export function isCounted({ verdict }: Check): boolean {
  return verdict !== UNDECIDED && verdict !== UNAVAILABLE
}

/** The check that speaks for all: the denial with the longest wait, else the one with least left. */
export function tightestOf(checks: readonly Check[]): Check | undefined {
  let tightest: Check | undefined
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i]!
    if (check.verdict === UNDECIDED || check.counter.dryRun) continue
    if (!tightest || isTighter(check, tightest)) tightest = check
  }
  return tightest
}

function isTighter(check: Check, other: Check): boolean {
  if (check.denies !== other.denies) return check.denies
  if (check.denies) return other.verdict !== NEVER && (check.verdict === NEVER || check.waitMs > other.waitMs)
  return (
    check.remaining < other.remaining ||
    (check.remaining === other.remaining && check.resetMs > other.resetMs)
  )
}

function reasonOf({ verdict, limit }: Check): Decision['reason'] {
  if (verdict === UNAVAILABLE) return 'store-error'
  if (verdict === BLOCKED) return 'blocked'
  return verdict === NEVER && limit > 0 ? 'too-costly' : 'limit'
}

function resultOf({ counter, verdict, burst, remaining, resetMs, waitMs }: Check): RuleResult {
  const result: RuleResult = {
    rule: counter.rule,
    allowed: verdict < LIMITED,
    limit: burst,
    remaining,
    resetMs,
  }
  if (verdict === LIMITED || verdict === BLOCKED) result.retryAfterMs = waitMs
  if (counter.dryRun) result.dryRun = true
  return result
}
