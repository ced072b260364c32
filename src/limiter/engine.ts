import { messageOf } from '../base/errors.js'
import { Log } from '../base/log.js'
import { type Check, CONSUME, LIMITED, type PEEK } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import { EXEMPT, type Plan } from '../policy/compile.js'
import type { Context } from '../policy/counter.js'
import type { OnStoreError } from '../policy/policy.js'
import type { CompiledRule } from '../policy/rule.js'
import { MemoryStore } from '../stores/memory/memory-store.js'
import { Connection } from '../stores/redis/connection.js'
import { RedisStore } from '../stores/redis/redis-store.js'
import type { Health } from '../stores/redis/shards.js'
import { Router, UNAVAILABLE_RETRY_MS } from '../stores/scopes.js'
import { Charges } from './charges.js'
import { type Decision, decisionOf } from './decision.js'
import { Events } from './events.js'
import { instancesOf } from './instances.js'
import { LivePolicy } from './live-policy.js'
import { Top } from './monitoring/top.js'
import {
  type CommonOptions,
  DEFAULT_IPV6_PREFIX,
  DEFAULT_PREFIX,
  inlinePolicy,
  timeoutOf,
} from './options.js'

/** One caller's request, ready to be decided. */
export interface Question {
  readonly subject: Subject | string
  /** The subject, with what a string stands for and what the rules' functions gave. */
  readonly attributes: Subject
  readonly plan: Plan
  readonly cost: number
  readonly op: typeof CONSUME | typeof PEEK
  /** The `onStoreError` of rules that have none, when that is not `'open'`. */
  readonly onStoreError?: OnStoreError
}

/** What an HTTP adapter tells the engine about itself. */
interface Http {
  readonly supplied: ReadonlySet<string>
  readonly sendsHeaders: boolean
}

/** The path that every request takes: policy, checks, store, decision. The limiter and the adapters stand on it. */
export class Engine {
  readonly log: Log
  readonly events: Events
  readonly context: Context
  readonly policy: LivePolicy
  readonly store: Router
  readonly charges: Charges
  readonly top: Top
  readonly #memory: MemoryStore
  readonly #connection: Connection | undefined
  readonly #redis: RedisStore | undefined
  readonly #closers: (() => void)[] = []
  #closing: Promise<void> | undefined

  /** `options` have passed their schema. */
  constructor(options: CommonOptions<never, never>, http?: Http) {
    const {
      redis,
      prefix = DEFAULT_PREFIX,
      clock = () => Date.now(),
      maxKeys = 500_000,
      instances = 1,
    } = options
    const { policy, shorthand } = inlinePolicy(options as CommonOptions<unknown, unknown>)
    const log = new Log(options.logger ?? console)
    this.log = log
    this.events = new Events(log)
    this.context = {
      mount: '',
      supplied: http?.supplied,
      sendsHeaders: http?.sendsHeaders ?? false,
      onStoreError: options.onStoreError,
      ipv6Prefix: options.ipv6Prefix ?? DEFAULT_IPV6_PREFIX,
    }
    this.policy = new LivePolicy(policy, this.context, shorthand)

    const connection = redis ? new Connection(redis) : undefined
    try {
      if (options.policy) this.policy.follow(options.policy, { connection, prefix, log })
    } catch (error) {
      connection?.client.close()
      throw error
    }
    this.#connection = connection
    this.#redis =
      connection &&
      new RedisStore(connection, { prefix, timeoutMs: timeoutOf(options), log, events: this.events })
    this.#memory = new MemoryStore(clock, maxKeys)
    this.store = new Router(this.#memory, this.#redis, instancesOf(instances, log))
    this.charges = new Charges(this.store, this.context)
    this.top = new Top(clock, connection, prefix)

    if (redis === undefined && globalThis.process?.env.NODE_ENV === 'production') {
      log.warn(
        'without `redis`, each process counts on its own: set it, or say `redis: false` if that is meant',
      )
    }
  }

  /** Throws if the subject lacks what a rule needs. The answer is a promise only when Redis is asked. */
  decide(question: Question): Decision | Promise<Decision> {
    const checks = this.checksFor(question)
    if (!Array.isArray(checks)) return this.#report(checks, question)
    const pending = this.store.decide(checks, question.onStoreError)
    return pending ? pending.then(() => this.conclude(checks, question)) : this.conclude(checks, question)
  }

  /** The checks to make, or the decision if the policy alone gives it. */
  checksFor({ subject, attributes, plan, cost, op }: Question): Check[] | Decision {
    this.requireOpen()
    const { deny, exempt } = this.policy.current
    if (deny?.matches(attributes)) return uncounted(subject, { allowed: false, reason: 'forbidden' })
    if (plan === EXEMPT || exempt?.matches(attributes)) return uncounted(subject)
    if (this.policy.unknown && plan.rules.length === 0) return this.#withoutPolicy(subject)

    // `map` sizes its array once, where `push` would reserve room for seventeen.
    const checks = plan.rules.map((rule) => {
      try {
        return rule.check(subject, attributes, op, cost)
      } catch (error) {
        return this.rethrowUnlessDryRun(rule, error)
      }
    })
    return checks.every(applies) ? checks : checks.filter(applies)
  }

  /** The decision that answered checks come to. */
  conclude(checks: readonly Check[], question: Question): Decision {
    const decision = decisionOf(question.subject, checks)
    if (question.op === CONSUME) {
      for (let i = 0; i < checks.length; i++) {
        const check = checks[i]!
        if (check.verdict >= LIMITED) this.top.note(check)
        else this.charges.hold(check)
      }
    }
    return this.#report(decision, question)
  }

  /** Rethrows an error that arose for a rule, unless the rule is a dry run, which no client may notice. */
  rethrowUnlessDryRun(rule: CompiledRule, error: unknown): undefined {
    if (!rule.options.dryRun) throw error
    this.log.warnOnce(`dry run ${rule.name}`, `the dry-run rule '${rule.name}' failed: ${messageOf(error)}`)
  }

  async health(): Promise<Health> {
    if (this.#closing) return { ok: false, cause: 'this limiter is closed' }
    return this.#redis?.health() ?? { ok: true }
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
    this.store.close()
    await Promise.all([this.#redis?.close(), this.top.close()])
    this.#connection?.client.close()
    this.#memory.close()
  }

  #withoutPolicy(subject: Subject | string): Decision {
    const refusal = { allowed: false, reason: 'store-error', retryAfterMs: UNAVAILABLE_RETRY_MS } as const
    return uncounted(subject, { degraded: true, ...(this.context.onStoreError === 'closed' && refusal) })
  }

  #report(decision: Decision, { op }: Question): Decision {
    if (op === CONSUME) this.events.emit('decision', decision)
    return decision
  }
}

const applies = (check: Check | undefined) => check !== undefined

function uncounted(subject: Subject | string, fields?: Partial<Decision>): Decision {
  return Object.assign(decisionOf(subject, []), fields)
}
