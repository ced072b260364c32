import { messageOf } from '../base/errors.js'
import { asIs, type Eventually } from '../base/eventually.js'
import type { Log } from '../base/log.js'
import { type Check, CONSUME, type Mode } from '../core/check.js'
import { CHARGED, LIMITED, type Outcome } from '../core/outcome.js'
import type { ChainingStore, Health } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import { EXEMPT, type Plan } from '../policy/compile.js'
import type { Cost } from '../policy/cost.js'
import { type Context, DEFAULT_IPV6_PREFIX } from '../policy/counter.js'
import { type CompiledRule, ruleOf } from '../policy/rule.js'
import { UNAVAILABLE_RETRY_MS } from '../stores/fallback.js'
import { MemoryStore } from '../stores/memory/memory-store.js'
import { Paths } from '../stores/paths.js'
import type { Backend } from './backend.js'
import { Charges } from './charges.js'
import { type Decision, decisionOf, decisionOfOne } from './decision.js'
import type { Events } from './events.js'
import { instancesOf } from './instances.js'
import { LivePolicy } from './live-policy.js'
import { Announcer } from './monitoring/announcer.js'
import { keptMinutesOf } from './monitoring/past.js'
import { Rejections } from './monitoring/rejections.js'
import { type CommonOptions, inlinePolicy } from './options.js'
import { notify } from './thresholds.js'

/** One caller's request, ready to be decided. A class, since after a burst V8 takes a literal's objects for long-lived. */
export class Question {
  constructor(
    readonly subject: Subject | string,
    /** The subject, with what a string stands for and what the rules' functions gave. */
    readonly attributes: Subject,
    readonly plan: Plan,
    readonly cost: Cost,
    /** `CONSUME` or `PEEK`. */
    readonly mode: Mode,
  ) {}
}

/** What an HTTP adapter tells the engine about itself. */
interface Http {
  readonly supplied: ReadonlySet<string>
  readonly sendsHeaders: boolean
}

const NO_OUTCOMES: readonly Outcome[] = []

/** The path that every request takes: policy, checks, store, decision. The limiter and the adapters stand on it. */
export class Engine {
  readonly log: Log
  readonly events: Events
  readonly context: Context
  readonly policy: LivePolicy
  readonly memory: MemoryStore
  readonly stores: Paths
  readonly charges: Charges
  readonly clock: () => number
  readonly rejections: Rejections
  readonly announcer: Announcer | undefined
  readonly #closers: (() => void)[] = []
  #closing: Promise<void> | undefined

  /** `options` have passed their schema. The engine closes `backend`, also if the policy is bad. */
  constructor(
    options: CommonOptions<never, never>,
    readonly backend: Backend,
    http?: Http,
  ) {
    const { clock: ownClock, maxKeys = 500_000, instances = 1, reveal = [] } = options
    const clock = ownClock ? () => Math.floor(ownClock()) : () => Date.now()
    this.log = backend.log
    this.events = backend.events
    this.context = {
      supplied: http?.supplied,
      sendsHeaders: http?.sendsHeaders ?? false,
      onStoreError: options.onStoreError,
      ipv4Prefix: options.ipv4Prefix,
      ipv6Prefix: options.ipv6Prefix ?? DEFAULT_IPV6_PREFIX,
      setsPrefix: Boolean(options.ipv4Prefix ?? options.ipv6Prefix),
      reveal,
    }
    try {
      const { policy, shorthand } = inlinePolicy(options as CommonOptions<unknown, unknown>)
      this.policy = new LivePolicy(policy, this.context, shorthand, this.log)
      if (options.policy) this.policy.follow(options.policy, backend)
    } catch (error) {
      void backend.close()
      throw error
    }
    this.memory = new MemoryStore(clock, maxKeys)
    this.stores = new Paths(this.memory, backend.shared, instancesOf(instances, this.log), this.log)
    this.charges = new Charges(this.stores.any, this.context, this.events)
    this.clock = clock
    const keptMinutes = keptMinutesOf(options.history)
    this.rejections = new Rejections(clock, backend.history, keptMinutes)
    this.announcer = backend.catalog && new Announcer(backend.catalog, keptMinutes, this.log)
    if (this.announcer) this.events.on('recovered', this.announcer.afterOutage)
  }

  /** Throws if the subject lacks what a rule needs. The answer is a promise only when Redis is asked. */
  decide(question: Question): Eventually<Decision> {
    return this.decideThen(question, asIs)
  }

  /** As `decide`, and hands the decision and its question to `next` without a promise in between. */
  decideThen<Q extends Question, T>(
    question: Q,
    next: (decision: Decision, question: Q) => T,
  ): Eventually<T> {
    const { sole, scope } = question.plan
    const store = this.stores.byScope[scope]
    if (!sole || store !== this.memory) return this.#decideAll(store, question, next)
    return next(
      this.#decideOne(sole, question.subject, question.attributes, question.cost, question.mode),
      question,
    )
  }

  /**
   * Decides a string at a cost of 1, if one rule in process has counted it before; else it returns undefined.
   * It spares such a call the question, the check and the escaping of its key, which are a sixth of its time.
   */
  decideKnown(subject: string, mode: Mode): Decision | undefined {
    const rule = this.policy.current.base.byString
    if (!rule || this.backend.shared || this.#closing) return
    const key = rule.valueFor(subject)
    const outcome = this.memory.decideKnown(rule.usual!, key, mode)
    return outcome && this.#concludeOne(rule, outcome, subject, mode, key)
  }

  /** The steps of `#decideAll` without its lists, which are a sixth of the time of one rule in process. */
  #decideOne(
    rule: CompiledRule,
    subject: Subject | string,
    attributes: Subject,
    cost: Cost,
    mode: Mode,
  ): Decision {
    this.#begin(mode)
    const check = rule.check(subject, attributes, cost)
    if (!check) return this.#report(uncounted(subject), mode)
    return this.#concludeOne(rule, this.memory.decideOne(check, mode), subject, mode)
  }

  /** `key` is for the outcome of the rule's `usual` check. */
  #concludeOne(
    rule: CompiledRule,
    outcome: Outcome,
    subject: Subject | string,
    mode: Mode,
    key?: string,
  ): Decision {
    if (mode === CONSUME && (outcome.verdict >= LIMITED || rule.hasFollowUp))
      this.#followUp(outcome, subject, key)
    return this.#report(decisionOfOne(subject, outcome, key), mode)
  }

  #decideAll<Q extends Question, T>(
    store: ChainingStore,
    question: Q,
    next: (decision: Decision, question: Q) => T,
  ): Eventually<T> {
    const checks = this.checksFor(question)
    if (!Array.isArray(checks)) return next(this.#report(checks, question.mode), question)
    if (checks.length === 0) return next(this.conclude(NO_OUTCOMES, question), question)
    return store.decideThen(checks, question.mode, (outcomes) =>
      next(this.conclude(outcomes, question), question),
    )
  }

  /** The checks to make, or the decision if the policy alone gives it. */
  checksFor({ subject, attributes, plan, cost, mode }: Question): Check[] | Decision {
    this.#begin(mode)
    const { deny, exempt } = this.policy.current
    if (deny?.matches(attributes)) return uncounted(subject, { allowed: false, reason: 'forbidden' })
    if (plan === EXEMPT || exempt?.matches(attributes)) return uncounted(subject)
    const { rules } = plan
    if (rules.length === 0 && this.policy.unknown) return this.#withoutPolicy(subject)

    // Sized once: `push` would reserve room for seventeen.
    const checks: Check[] = new Array(rules.length)
    let count = 0
    for (let i = 0; i < rules.length; i++) {
      try {
        const check = rules[i]!.check(subject, attributes, cost)
        if (check) checks[count++] = check
      } catch (error) {
        this.rethrowUnlessDryRun(rules[i]!, error)
      }
    }
    if (count < rules.length) checks.length = count
    return checks
  }

  /** The decision that a request's outcomes come to. */
  conclude(outcomes: readonly Outcome[], question: Question): Decision {
    const decision = decisionOf(question.subject, outcomes)
    if (question.mode === CONSUME) {
      for (let i = 0; i < outcomes.length; i++) this.#followUp(outcomes[i]!, question.subject)
    }
    return this.#report(decision, question.mode)
  }

  /** An error that arose for a dry-run rule is only logged, since no client may notice such a rule. */
  rethrowUnlessDryRun(rule: CompiledRule, error: unknown): undefined {
    if (!rule.options.dryRun) throw error
    this.log.warnOnce(`dry run ${rule.name}`, `the dry-run rule '${rule.name}' failed: ${messageOf(error)}`)
  }

  async health(): Promise<Health> {
    if (this.#closing) return { ok: false, cause: 'this limiter is closed' }
    return this.backend.health()
  }

  requireOpen(): void {
    if (this.#closing) throw new Error('headgate: this limiter is closed')
  }

  onClose(closer: () => void): void {
    this.#closers.push(closer)
  }

  close(): Promise<void> {
    this.#closing ??= this.#close()
    return this.#closing
  }

  async #close(): Promise<void> {
    for (const closer of this.#closers) closer()
    this.policy.close()
    this.charges.close()
    await Promise.all([this.stores.close(), this.rejections.flush(false), this.announcer?.close()])
    await this.backend.close()
    this.memory.close()
  }

  #begin(mode: Mode): void {
    this.requireOpen()
    if (this.announcer && mode === CONSUME) this.announcer.noteUse(this.policy.current)
  }

  /** Records a denial, keeps a slot alive, or tells of a threshold. */
  #followUp(outcome: Outcome, subject: Subject | string, key?: string): void {
    if (outcome.verdict >= LIMITED) {
      this.rejections.note(outcome, key)
    } else if (outcome.verdict === CHARGED && ruleOf(outcome).hasFollowUp) {
      this.charges.hold(outcome)
      notify(this.events, outcome, outcome.check.cost, outcome.used, subject)
    }
  }

  #withoutPolicy(subject: Subject | string): Decision {
    const refusal = { allowed: false, reason: 'store-error', retryAfterMs: UNAVAILABLE_RETRY_MS } as const
    return uncounted(subject, { degraded: true, ...(this.context.onStoreError === 'closed' && refusal) })
  }

  #report(decision: Decision, mode: Mode): Decision {
    if (mode === CONSUME && this.events.hearsDecisions) this.events.emit('decision', decision)
    return decision
  }
}

function uncounted(subject: Subject | string, fields?: Partial<Decision>): Decision {
  return Object.assign(decisionOf(subject, NO_OUTCOMES), fields)
}
