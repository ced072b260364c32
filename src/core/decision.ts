import type { Subject } from './subject.js'

/** What one rule made of a request. */
export interface RuleResult {
  rule: string
  /** For a dry-run rule, whether it would have allowed it. */
  allowed: boolean
  /** With this request, if it was charged. Above `limit` after debt. */
  used: number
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
  /** Only on a denial that waiting can end. */
  retryAfterMs?: number
  /** For `leaky-bucket`: wait this long first. The adapters and `acquire` do. */
  delayMs: number
  /** Decided without Redis. */
  degraded: boolean
  rules: RuleResult[]
}
