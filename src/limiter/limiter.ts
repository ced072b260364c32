import { type Duration, toMs } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import { after, type Eventually } from '../base/eventually.js'
import { fields, validate } from '../base/validation.js'
import type { Adjusted } from '../core/adjustment.js'
import { type Check, CONSUME, type Mode, PEEK } from '../core/check.js'
import type { Health } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import { unitsOf } from '../policy/compile.js'
import { type Cost, requireCost } from '../policy/cost.js'
import type { Policy } from '../policy/policy.js'
import { type CompiledRule, ruleOf } from '../policy/rule.js'
import { backendOf } from './backend.js'
import { isSlot, requireNumberFits } from './charges.js'
import { type Decision, outcomesOf } from './decision.js'
import { EarlyChanges } from './early-changes.js'
import { Engine, type Question } from './engine.js'
import type { LimiterEvents } from './events.js'
import { type Monitoring, monitoringOf } from './monitoring/monitor.js'
import { checksToHold, type UpstreamResponse, waitMsOf } from './observe.js'
import { commonFields, type LimiterOptions } from './options.js'
import { questionOf, requireOptions, requireSubject } from './question.js'
import { rulesNamed, targetsOf } from './targets.js'
import { rulesForUsage, type Usage, usageOf } from './usage.js'
import { WaitingRoom } from './waiting/waiting-room.js'

/** A subject is a caller's attributes, one string that is used for every rule, or on an adapter a request. */
export interface Limiter<Req = never> extends Monitoring<Req> {
  /**
   * Charges the subject under every rule, or under none if one denies. A denial is a value, never a rejection.
   * @example const { allowed, retryAfterMs } = await limiter.consume('alice', { cost: 5 })
   */
  consume(subject: Subject | string | Req, options?: { cost?: Cost }): Promise<Decision>

  /** Tells whether it would pass. Charges nothing, and `remaining` is as it stands. */
  peek(subject: Subject | string | Req, options?: { cost?: Cost }): Promise<Decision>

  /**
   * Waits, in order, until the subject can be charged. Resolves denied if that cannot be within `maxWait`;
   * rejects when `signal` aborts or the limiter closes.
   * @example await limiter.acquire('payments-api', { maxWait: '30s' })
   */
  acquire(
    subject: Subject | string | Req,
    options?: { cost?: Cost; maxWait?: Duration; signal?: AbortSignal },
  ): Promise<Decision>

  /**
   * Replaces what a decision charged with the actual cost, and frees its concurrency slots. Less is refunded,
   * and more is debt. A number settles the rules without a `unit`, and an object the units that it names, each once.
   * @example await limiter.settle(decision, { tokens: 700 })
   */
  settle(decision: Decision, actualCost?: Cost): Promise<void>

  /**
   * How much the subject has used, under `rule` or under each rule whose `by` it supplies. Rejects if Redis is down.
   * @example const [{ used, limit }] = await limiter.usage({ tenant: 'acme', quota: 50_000 }, { rule: 'calls' })
   */
  usage(subject: Subject | string | Req, options?: { rule?: string }): Promise<Usage[]>

  /**
   * Reads an upstream's rate-limit headers. If nothing is left there, the subject is held on every server until the reset.
   * @example await limiter.observe('payments-api', await fetch(url))
   */
  observe(
    subject: Subject | string | Req,
    response: UpstreamResponse,
    options?: { rule?: string },
  ): Promise<{ blockedMs: number; degraded: boolean }>

  /** Forgets the subject's count and lockout. `degraded` means that Redis is down, and gets the reset later. */
  reset(subject: Subject | string | Req, options?: { rule?: string }): Promise<{ degraded: boolean }>

  /** Denies the subject for `duration`, or for as long as it is locked out already. */
  block(
    subject: Subject | string | Req,
    duration: Duration,
    options?: { rule?: string },
  ): Promise<{ degraded: boolean }>

  /** Replaces the whole policy in this process. Throws, and changes nothing, if it is bad. */
  setPolicy<Request, Response>(policy: Policy<Request, Response>): void

  on<E extends keyof LimiterEvents>(event: E, listener: (value: LimiterEvents[E]) => unknown): Limiter<Req>
  off<E extends keyof LimiterEvents>(event: E, listener: (value: LimiterEvents[E]) => unknown): Limiter<Req>

  /** Asks Redis whether it can decide requests, for a readiness probe. It charges nothing, and never rejects. */
  health(): Promise<Health>

  /** Finishes what is under way and closes what it opened. Your own client stays open. */
  close(): Promise<void>
}

/** How an adapter's limiter reads a request that it is given as a subject. */
export interface Requests {
  isRequest(given: unknown): boolean
  questionOf(req: unknown, cost: unknown, mode: Mode): Promise<Question>
  /** Reads the client keys of some rules and, `withValues`, all else that they need. */
  subjectOf(
    req: unknown,
    rulesFor: (endpoint: unknown) => readonly CompiledRule[],
    withValues: boolean,
  ): Promise<Subject>
}

const { isFailure: _, onLimit: __, ...limiterFields } = commonFields
const optionsSchema = fields(limiterFields)
const COST = ['cost']
const RULE = ['rule']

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

/** `onUse` is called before a counter on Redis is touched, with the name of its rule if only one is meant. */
export function limiterOn<Req = never>(
  engine: Engine,
  requests?: Requests,
  onUse?: (rule?: string) => void,
): Limiter<Req> {
  const { policy } = engine
  // In this order, so that under a first policy the kept blocks come before those who wait.
  const early = new EarlyChanges(engine, requests)
  const room = new WaitingRoom(engine)

  // Not an async function, which would wrap a second promise around every decision.
  function ask(subject: unknown, options: { cost?: Cost } | undefined, mode: Mode): Promise<Decision> {
    try {
      const decision =
        (typeof subject === 'string' && options === undefined && engine.decideKnown(subject, mode)) ||
        decide(subject, options, mode)
      // Testing for a field shows V8 the decision's shape, which saves it a search for `then`: 25 ns.
      return 'allowed' in decision ? Promise.resolve(decision) : decision
    } catch (error) {
      return Promise.reject(error)
    }
  }

  function decide(subject: unknown, options: { cost?: Cost } | undefined, mode: Mode): Eventually<Decision> {
    if (policy.loading) return policy.loading.then(() => decide(subject, options, mode))
    if (options !== undefined) requireOptions(options, COST)
    onUse?.()
    if (!requests?.isRequest(subject)) return engine.decide(questionOf(engine, subject, options?.cost, mode))
    return requests.questionOf(subject, options?.cost, mode).then((question) => engine.decide(question))
  }

  /** A request becomes a subject with the keys of the rules named. Any other needs no wait, so calls stay in order. */
  function subjectIn(
    given: unknown,
    rule: string | undefined,
    isForUsage = false,
  ): Eventually<Subject | string> {
    if (policy.loading) return policy.loading.then(() => subjectIn(given, rule, isForUsage))
    onUse?.(rule)
    if (!requests?.isRequest(given)) return requireSubject(given)
    const rulesFor = isForUsage ? rulesForUsage : rulesNamed
    return requests.subjectOf(given, (endpoint) => rulesFor(policy.current, endpoint, rule), isForUsage)
  }

  async function change(
    given: unknown,
    options: { rule?: string | undefined },
    blockMs: number,
  ): Promise<{ degraded: boolean }> {
    requireOptions(options, RULE)
    return after(subjectIn(given, options.rule), (subject) => {
      const { rule } = options
      // A route may have rules of its own before the policy has come.
      if (!policy.unknown || rulesNamed(policy.current, undefined, rule).length > 0)
        return changeAll(targetsOf(engine, subject, rule, blockMs === 0), blockMs)
      early.keep(given, blockMs, (kept, leftMs) => change(kept, { rule }, leftMs))
      return { degraded: true }
    })
  }

  /** Blocks under the rules that hold up the fewest other callers. */
  async function hold(
    subject: unknown,
    blockedMs: number,
  ): Promise<{ blockedMs: number; degraded: boolean }> {
    if (policy.loading) await policy.loading
    onUse?.()
    engine.requireOpen()
    const wasUnknown = policy.unknown
    const held = checksToHold(
      policy.current,
      requests?.isRequest(subject)
        ? await requests.questionOf(subject, 1, PEEK)
        : questionOf(engine, subject, 1, PEEK),
    )
    if (held.length > 0) return { blockedMs, ...(await changeAll(held, blockedMs)) }
    return {
      blockedMs: wasUnknown && early.keep(subject, blockedMs, hold) ? blockedMs : 0,
      degraded: wasUnknown,
    }
  }

  async function changeAll(checks: readonly Check[], blockMs: number) {
    if (blockMs > 0)
      engine.announcer?.noteBlock(
        checks.map((check) => ruleOf({ check })),
        blockMs,
      )
    return { degraded: (await adjustAll(checks, blockMs)).some(({ degraded }) => degraded) }
  }

  /** Blocks for `blockMs`, or resets if that is 0. */
  async function adjustAll(checks: readonly Check[], blockMs = 0): Promise<Adjusted[]> {
    const answers = checks.map((check) =>
      engine.stores.any.adjust(
        blockMs > 0 ? { kind: 'block', check, durationMs: blockMs } : { kind: 'reset', check },
      ),
    )
    room.invalidate(checks)
    return answers.length === 1 ? [await answers[0]!] : Promise.all(answers)
  }

  async function prepare(rule: string | undefined): Promise<void> {
    await engine.policy.loading
    onUse?.(rule)
  }

  const limiter: Limiter<Req> = {
    ...monitoringOf(engine, prepare, adjustAll, subjectIn),
    consume: (subject, options) => ask(subject, options, CONSUME),
    peek: (subject, options) => ask(subject, options, PEEK),
    reset: (subject, options = {}) => change(subject, options, 0),
    block: async (subject, duration, options = {}) => change(subject, options, toMs('duration', duration)),

    async usage(given, options = {}) {
      requireOptions(options, RULE)
      return after(subjectIn(given, options.rule, true), (subject) => usageOf(engine, subject, options.rule))
    },

    async observe(subject, response, options = {}) {
      requireOptions(options, RULE)
      const blockedMs = waitMsOf(response)
      if (blockedMs === 0) return { blockedMs, degraded: false }
      if (options.rule !== undefined) return { blockedMs, ...(await change(subject, options, blockedMs)) }
      return hold(subject, blockedMs)
    },

    async acquire(subject, options = {}) {
      requireOptions(options, ['cost', 'maxWait', 'signal'])
      const { cost, maxWait, signal } = options
      const maxWaitMs = maxWait === undefined ? Number.POSITIVE_INFINITY : toMs('maxWait', maxWait, 0)
      if (policy.loading) await policy.loading
      onUse?.()
      if (requests?.isRequest(subject)) {
        // Reading a request may take time, so it keeps the rules under which it was read.
        const question = await requests.questionOf(subject, cost, CONSUME)
        return room.wait(() => question, maxWaitMs, signal)
      }
      return room.wait(() => questionOf(engine, subject, cost, CONSUME), maxWaitMs, signal)
    },

    async settle(decision, actualCost) {
      const outcomes = outcomesOf(decision)
      if (!outcomes)
        throw invalid('the decision', decision, 'pass the very object that the limiter gave, not a copy')
      // The policy may have changed since the decision.
      const units =
        typeof actualCost === 'object' && policy.units
          ? new Set([...policy.units, ...unitsOf(outcomes.map(ruleOf))])
          : undefined
      const cost = requireCost(actualCost ?? (outcomes.every(isSlot) ? 0 : undefined), units, 'actualCost')
      if (typeof cost === 'number' && cost > 0) requireNumberFits(cost, outcomes, policy.current)
      const pending = engine.charges.settle(outcomes, cost, decision.subject)
      room.retry(outcomes)
      await pending
    },

    setPolicy: (next) => policy.set(next),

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
