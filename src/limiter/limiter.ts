import { type Duration, toMs } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import { fields, validate } from '../base/validation.js'
import type { Adjusted } from '../core/adjustment.js'
import { type Check, CONSUME, type Mode, PEEK } from '../core/check.js'
import type { Health } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import type { Policy } from '../policy/policy.js'
import { backendOf } from './backend.js'
import { isSlot } from './charges.js'
import { type Decision, outcomesOf } from './decision.js'
import { Engine } from './engine.js'
import type { LimiterEvents } from './events.js'
import { type Monitoring, monitoringOf } from './monitoring/monitor.js'
import { commonFields, type LimiterOptions } from './options.js'
import { questionOf, requireCost, requireOptions } from './question.js'
import { targetsOf } from './targets.js'
import { WaitingRoom } from './waiting/waiting-room.js'

/** A subject is a caller's attributes, or one string that is used for every rule. */
export interface Limiter extends Monitoring {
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

  /** Replaces the whole policy in this process. Throws, and changes nothing, if it is bad. */
  setPolicy<Req, Res>(policy: Policy<Req, Res>): void

  on<E extends keyof LimiterEvents>(event: E, listener: (value: LimiterEvents[E]) => unknown): Limiter
  off<E extends keyof LimiterEvents>(event: E, listener: (value: LimiterEvents[E]) => unknown): Limiter

  /** Asks Redis whether it can decide requests, for a readiness probe. It charges nothing, and never rejects. */
  health(): Promise<Health>

  /** Finishes what is under way and closes what it opened. Your own client stays open. */
  close(): Promise<void>
}

const { isFailure: _, onLimit: __, ...limiterFields } = commonFields
const optionsSchema = fields(limiterFields)
const COST = ['cost']

/**
 * A limiter without HTTP: for jobs, sockets and outbound calls.
 * @example
 * const limiter = createLimiter({ redis, limit: 5, window: '1s', algorithm: 'gcra' })
 * const decision = await limiter.consume('alice')
 */
export function createLimiter(options: LimiterOptions = {}): Limiter {
  validate(optionsSchema, options, 'the options')
  return limiterOn(new Engine(options, backendOf(options)))
}

/** `onUse` is called whenever a counter is about to be touched, with the name of its rule if only one is meant. */
export function limiterOn(engine: Engine, onUse?: (rule?: string) => void): Limiter {
  const room = new WaitingRoom(engine)

  // Not an async function, which would wrap a second promise around every decision.
  function ask(subject: unknown, options: { cost?: number } | undefined, mode: Mode): Promise<Decision> {
    if (engine.policy.loading) return engine.policy.loading.then(() => ask(subject, options, mode))
    try {
      onUse?.()
      if (options !== undefined) requireOptions(options, COST)
      return Promise.resolve(engine.decide(questionOf(engine, subject, options?.cost, mode)))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async function change(subject: unknown, options: { rule?: string }, blockMs: number) {
    requireOptions(options, ['rule'])
    if (engine.policy.loading) await engine.policy.loading
    if (engine.policy.unknown && engine.policy.current.rules.length === 0) return { degraded: true }
    onUse?.(options.rule)
    const targets = targetsOf(engine, subject, options.rule, blockMs === 0)
    if (blockMs > 0)
      engine.announcer?.noteBlock(
        targets.map(([rule]) => rule),
        blockMs,
      )
    const adjusted = await adjustAll(
      targets.flatMap(([rule, key]) => rule.checkAll(key)),
      blockMs,
    )
    return { degraded: adjusted.some(({ degraded }) => degraded) }
  }

  /** Blocks for `blockMs`, or resets if that is 0. */
  async function adjustAll(checks: readonly Check[], blockMs = 0): Promise<Adjusted[]> {
    const answers = checks.map((check) =>
      engine.stores.any.adjust(
        blockMs > 0 ? { kind: 'block', check, durationMs: blockMs } : { kind: 'reset', check },
      ),
    )
    room.overrule(checks)
    return answers.length === 1 ? [await answers[0]!] : Promise.all(answers)
  }

  async function prepare(rule: string | undefined): Promise<void> {
    await engine.policy.loading
    onUse?.(rule)
  }

  const limiter: Limiter = {
    ...monitoringOf(engine, prepare, adjustAll),
    consume: (subject, options) => ask(subject, options, CONSUME),
    peek: (subject, options) => ask(subject, options, PEEK),
    reset: (subject, options = {}) => change(subject, options, 0),

    async block(subject, duration, options = {}) {
      return change(subject, options, toMs('duration', duration))
    },

    async acquire(subject, options = {}) {
      requireOptions(options, ['cost', 'maxWait', 'signal'])
      const { cost, maxWait, signal } = options
      const maxWaitMs = maxWait === undefined ? Number.POSITIVE_INFINITY : toMs('maxWait', maxWait, 0)
      if (engine.policy.loading) await engine.policy.loading
      onUse?.()
      return room.wait(() => questionOf(engine, subject, cost, CONSUME), maxWaitMs, signal)
    },

    async settle(decision, actualCost) {
      const outcomes = outcomesOf(decision)
      if (!outcomes)
        throw invalid('the decision', decision, 'pass the very object that the limiter gave, not a copy')
      const onlySlots = outcomes.every(isSlot)
      const pending = engine.charges.settle(
        outcomes,
        requireCost(actualCost ?? (onlySlots ? 0 : undefined), 'actualCost'),
      )
      room.retry(outcomes)
      await pending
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
