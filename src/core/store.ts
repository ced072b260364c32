import type { OnStoreError, RuleOptions, Scope } from '../policy/policy.js'
import type { AlgorithmName } from './algorithms/index.js'

/** What the rules of one limiter have in common. */
export interface Owner {
  /** Where an HTTP limiter is mounted, which tells its unnamed rule from an equal one elsewhere. */
  mount: string
  readonly sendsHeaders: boolean
}

/** What stays the same from one check of a rule to the next. It counts each client key apart. */
export interface Counter {
  readonly rule: string
  readonly owner: Owner
  /** Counters that are equal in this, and if `unnamed` in their mount, share their counts. */
  readonly identity: string
  readonly unnamed: boolean
  readonly algorithm: AlgorithmName
  readonly windowMs: number
  readonly maxDelayMs: number
  /** For a leased rule: how long a grant may be spent, and so how much longer than the window a log keeps it. */
  readonly leaseMs: number
  readonly blockForMs: readonly number[]
  /** The lockout starts with the charge that reaches the limit, and ends with a fresh count. */
  readonly locksWhenFull: boolean
  readonly dryRun: boolean
  readonly scope: Scope
  /** Undefined leaves it to the kind of call. */
  readonly onStoreError: OnStoreError | undefined
  /** The rule as it was written, for whoever acts on the outcome. */
  readonly options: RuleOptions<never, never>
  /** What the command needs to rebuild the rule, as JSON. */
  describe(limit: number): string
}

// The numbers of operations and verdicts are shared with lua/decide.lua.
export const CONSUME = 0
export const PEEK = 1
/** Charges `cost` whether it fits or not: a debt, or the renewal of the slot that `mark` names. */
export const CHARGE = 2
/** Gives back `cost` of the charge that `at` and `mark` name. */
export const REFUND = 3
/** Locks the key out for `cost` milliseconds. */
export const BLOCK = 4
export const RESET = 5
export type Operation =
  typeof CONSUME | typeof PEEK | typeof CHARGE | typeof REFUND | typeof BLOCK | typeof RESET

/** Not asked, or asked of a Redis that did not answer. */
export const UNDECIDED = 0
export const CHARGED = 1
/** It would pass, and nothing is charged. Also the answer to an operation that is no question. */
export const FITS = 2
export const LIMITED = 3
export const BLOCKED = 4
/** The cost is more than the rule can ever hold. */
export const NEVER = 5
/** Redis is down and the rule fails closed. */
export const UNAVAILABLE = 6

/** One question to one counter about one key. The store writes its answer into the same object. */
export class Check {
  verdict: number = UNDECIDED
  remaining = 0
  resetMs = 0
  /** On a denial, until a retry; otherwise until the caller's turn. */
  waitMs = 0
  at = 0
  mark = 0
  /** Redis should have decided this, and did not. */
  degraded = false
  /** Its charge has been adjusted, which happens once. */
  settled = false

  constructor(
    readonly counter: Counter,
    readonly key: string,
    public limit: number,
    public burst: number,
    readonly op: Operation,
    readonly cost: number,
  ) {}

  get denies(): boolean {
    return this.verdict >= LIMITED && !this.counter.dryRun
  }

  /** The most that one request can cost. A queue holds `burst` besides the one that is leaving. */
  get maxCost(): number {
    if (this.limit === 0) return -1
    return this.counter.algorithm === 'leaky-bucket' ? this.burst + 1 : this.burst
  }

  answer(verdict: number, remaining: number, resetMs: number, waitMs: number): void {
    this.verdict = verdict
    this.remaining = remaining
    this.resetMs = resetMs
    this.waitMs = waitMs
  }

  /** Another operation on the same key, which goes where this check was decided and names its charge. */
  followUp(op: Operation, cost: number): Check {
    const next = new Check(this.counter, this.key, this.limit, this.burst, op, cost)
    if (op > PEEK) {
      next.at = this.at
      next.mark = this.mark
    }
    next.degraded = this.degraded
    return next
  }
}

/** Undefined when the work is done already, so that what is decided in process costs no promise. */
export type Pending = Promise<unknown> | undefined

export interface Store {
  /**
   * Answers one request's checks, which all have the same operation. Those that consume are all charged or,
   * if one denies, none is. It never throws or rejects: what it cannot answer stays `UNDECIDED`.
   */
  decide(checks: readonly Check[]): Pending
}
