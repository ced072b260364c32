import { type Duration, toMs } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import { fields, name, validate, wholeNumber } from '../base/validation.js'
import { BLOCK, CONSUME, type Operation, PEEK, RESET, UNDECIDED } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import type { Policy } from '../policy/policy.js'
import type { Health } from '../stores/redis/shards.js'
import { checksOf, type Decision } from './decision.js'
import { Engine, type Question } from './engine.js'
import type { LimiterEvents } from './events.js'
import { MAX_TOP } from './monitoring/history.js'
import type { TopEntry } from './monitoring/top.js'
import { commonFields, type LimiterOptions } from './options.js'
import { questionOf, requireCost, requireOptions } from './question.js'
import { targetsOf } from './targets.js'
import { WaitingRoom } from './waiting/waiting-room.js'

/** A subject is a caller's attributes, or one string that is used for every rule. */
export interface Limiter {
  /**
   * Charges the subject under every rule, or under none if one denies. A denial is a value, never a rejection.
   * @example const { allowed, retryAfterMs } = await limiter.consume('alice', { cost: 5 })
   */
  consume(subject: Subject | string, options?: { cost?: number }): Promise<Decision>

  /** Tells whether it would pass. Charges nothing, and `remaining` is as it stands. */
  peek(subject: Subject | string, options?: { cost?: number }): Promise<Decision>

  /**
   * Waits, in order, until the subject can be charged. Resolves denied if that cannot be within `maxWait`;
   * rejects when `signal` aborts or the limiter closes.
   * @example await limiter.acquire('payments-api', { maxWait: '30s' })
   */
  acquire(
    subject: Subject | string,
    options?: { cost?: number; maxWait?: Duration; signal?: AbortSignal },
  ): Promise<Decision>

  /**
   * Replaces what a decision charged with the actual cost, and frees its concurrency slots. Less is refunded,
   * and more is debt. Settling a second time does nothing.
   * @example await limiter.settle(decision, usage.totalTokens)
   */
  settle(decision: Decision, actualCost?: number): Promise<void>

  /** Forgets the subject's count and lockout. `degraded` means that Redis was down, so only this process did. */
  reset(subject: Subject | string, options?: { rule?: string }): Promise<{ degraded: boolean }>

  /** Denies the subject for `duration`, or for as long as it is locked out already. */
  block(
    subject: Subject | string,
    duration: Duration,
    options?: { rule?: string },
  ): Promise<{ degraded: boolean }>

  /** The most-rejected keys of the last few minutes across all servers, most first; 10 unless `count` says. */
  top(options?: { rule?: string; count?: number }): Promise<TopEntry[]>

  /** Replaces the whole policy in this process. Throws, and changes nothing, if it is bad. */
  setPolicy<Req, Res>(policy: Policy<Req, Res>): void

  on<E extends keyof LimiterEvents>(event: E, listener: (value: LimiterEvents[E]) => unknown): Limiter
  off<E extends keyof LimiterEvents>(event: E, listener: (value: LimiterEvents[E]) => unknown): Limiter

  /** Asks Redis whether it can decide requests, for a readiness probe. It charges nothing, and never rejects. */
  health(): Promise<Health>

  /** Finishes what is under way and closes what it opened. Your own client stays open. */
  close(): Promise<void>
}

const { isFailure: _, ...limiterFields } = commonFields
const optionsSchema = fields(limiterFields)
const topSchema = fields({ rule: name, count: wholeNumber(1, MAX_TOP) })
const COST = ['cost']

/**
 * A limiter without HTTP: for jobs, sockets and outbound calls.
 * @example
 * const limiter = createLimiter({ redis, limit: 5, window: '1s', algorithm: 'gcra' })
 * const decision = await limiter.consume('alice')
 */
export function createLimiter(options: LimiterOptions = {}): Limiter {
  validate(optionsSchema, options, 'the options')
  return limiterOn(new Engine(options))
}

/** `onUse` is called whenever a counter is about to be touched. */
export function limiterOn(engine: Engine, onUse?: () => void): Limiter {
  const room = new WaitingRoom(engine)

  // Not an async function, which would wrap a second promise around every decision.
  function ask(
    subject: unknown,
    options: { cost?: number } | undefined,
    op: Question['op'],
  ): Promise<Decision> {
    if (engine.policy.loading) return engine.policy.loading.then(() => ask(subject, options, op))
    try {
      onUse?.()
      if (options !== undefined) requireOptions(options, COST)
      return Promise.resolve(engine.decide(questionOf(engine, subject, options?.cost, op)))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async function change(subject: unknown, options: { rule?: string }, op: Operation, durationMs: number) {
    requireOptions(options, ['rule'])
    if (engine.policy.loading) await engine.policy.loading
    if (engine.policy.unknown && engine.policy.current.rules.length === 0) return { degraded: true }
    onUse?.()
    const checks = targetsOf(engine, subject, options.rule).flatMap(([rule, key]) =>
      rule.checkAll(key, op, durationMs),
    )
    const pending = engine.store.decide(checks)
    room.overrule(checks)
    await pending
    return { degraded: checks.some((check) => check.verdict === UNDECIDED) }
  }

  const limiter: Limiter = {
    consume: (subject, options) => ask(subject, options, CONSUME),
    peek: (subject, options) => ask(subject, options, PEEK),
    reset: (subject, options = {}) => change(subject, options, RESET, 0),
    block: async (subject, duration, options = {}) =>
      change(subject, options, BLOCK, toMs('duration', duration)),

    async acquire(subject, options = {}) {
      requireOptions(options, ['cost', 'maxWait', 'signal'])
      const { cost, maxWait, signal } = options
      const maxWaitMs = maxWait === undefined ? Number.POSITIVE_INFINITY : toMs('maxWait', maxWait, 0)
      if (engine.policy.loading) await engine.policy.loading
      onUse?.()
      return room.wait(
        () => ({ ...questionOf(engine, subject, cost, CONSUME), onStoreError: 'local' }),
        maxWaitMs,
        signal,
      )
    },

    async settle(decision, actualCost) {
      const checks = checksOf(decision)
      if (!checks)
        throw invalid('the decision', decision, 'pass the very object that the limiter gave, not a copy')
      const onlySlots = checks.every(({ counter }) => counter.algorithm === 'concurrency')
      const pending = engine.charges.settle(
        checks,
        requireCost(actualCost ?? (onlySlots ? 0 : undefined), 'actualCost'),
      )
      room.refresh(checks)
      await pending
    },

    async top(options = {}) {
      validate(topSchema, options, 'the options')
      return engine.top.most(options.rule, options.count ?? 10)
    },

    setPolicy(policy) {
      engine.policy.set(policy)
      room.refresh()
    },

    on(event, listener) {
      engine.events.on(event, listener)
      return limiter
    },

    off(event, listener) {
      engine.events.off(event, listener)
      return limiter
    },

    health: () => engine.health(),

    close: () => engine.close(),
  }
  return limiter
}
