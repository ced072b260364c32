import { detached } from '../../base/detached.js'
import { CONSUME } from '../../core/check.js'
import type { Outcome } from '../../core/outcome.js'
import { type AttributeValue, isAbsent } from '../../core/subject.js'
import { decodePath, LENIENT, methodOf } from '../../http/endpoint.js'
import { Finisher } from '../../http/finish.js'
import { backendOf } from '../../limiter/backend.js'
import { isSlot } from '../../limiter/charges.js'
import { type Decision, outcomesOf } from '../../limiter/decision.js'
import { Engine, Question } from '../../limiter/engine.js'
import { MAX_KEYS } from '../../limiter/options.js'
import { routeCostOf } from '../../limiter/question.js'
import type { Plan } from '../../policy/compile.js'
import { notePath } from '../../policy/endpoint-index.js'
import { countsByOutcome } from '../../policy/responses.js'
import { type CompiledRule, ruleOf } from '../../policy/rule.js'
import { Addresses } from './addresses.js'
import type { Fields } from './formats.js'

/** The path of a URL, which a proxy's log may give in full. */
const PATH = /^(?:https?:\/\/[^/?#]*)?([^?#]*)/i
const SILENT = { warn() {}, info() {} }

/** A policy in the real engine, counting in this process, on the clock of a log. */
export class Simulation {
  readonly rules: readonly CompiledRule[]
  /** The fields that the policy reads, and that no line has had so far. */
  readonly neverSeen: Set<string>
  readonly addresses = new Addresses()
  readonly #engine: Engine
  /** Those that the policy reads, but for `endpoint` and `method`. */
  readonly #attributes: readonly string[]
  readonly #readsEndpoint: boolean
  readonly #finisher: Finisher
  #now = 0

  /** Throws if the policy is bad. */
  constructor(policy: unknown, reveal: readonly string[]) {
    const options = {
      redis: false,
      logger: SILENT,
      clock: () => this.#now,
      maxKeys: MAX_KEYS,
      reveal,
    } as const
    this.#engine = new Engine(options, backendOf(options))
    this.#engine.policy.set(policy)
    // As Express routes by default. Under a stricter router, the other spellings were only 404s.
    this.#engine.policy.useDialect(LENIENT)
    const { rules, attributes, table } = this.#engine.policy.current
    const read = new Set(attributes)
    this.rules = rules
    this.#finisher = new Finisher(this.#engine, undefined)
    this.#readsEndpoint = read.delete('endpoint')
    this.neverSeen = new Set(read)
    if (table || this.#readsEndpoint) this.neverSeen.add('url')
    if (rules.some(({ options }) => countsByOutcome(options))) this.neverSeen.add('status')
    this.#attributes = [...read].filter((name) => name !== 'ip' && name !== 'method')
  }

  /** Decides a request, and ends it with the status that it had. Throws if it lacks what a rule needs. */
  decide(fields: Fields, now: number): { decision: Decision; outcomes: readonly Outcome[] } {
    this.#now = now
    for (const name of this.neverSeen) if (isPresent(fields[name])) this.neverSeen.delete(name)

    const method = typeof fields.method === 'string' ? methodOf(fields.method.toUpperCase()) : undefined
    const subject: Record<string, AttributeValue> = {
      ip: this.addresses.read(attributeOf(fields.ip)),
      method,
      endpoint: undefined,
    }
    for (const name of this.#attributes) subject[name] = attributeOf(fields[name])
    const plan = this.#route(subject, method ?? 'GET', fields)
    const decision = this.#engine.decide(
      new Question(subject, subject, plan, routeCostOf(plan), CONSUME),
    ) as Decision
    const outcomes = outcomesOf(decision)!
    if (outcomes.some(awaitsEnd)) {
      // A line without a status is like a response that never ended: it stays charged.
      const status = Number(fields.status)
      const answer = status > 0 ? { status, res: undefined } : undefined
      this.#finisher.start({ req: undefined }, outcomes)({ answer, decision })
    }
    return { decision, outcomes }
  }

  close(): Promise<void> {
    return this.#engine.close()
  }

  /** Gives the subject its endpoint: the one logged, else the pattern in `routes` that fits, else the path. */
  #route(subject: Record<string, AttributeValue>, method: string, { url, endpoint }: Fields): Plan {
    const policy = this.#engine.policy.current
    if (!policy.table && !this.#readsEndpoint) return policy.base
    if (isPresent(endpoint)) {
      this.neverSeen.delete('url')
      subject.endpoint = attributeOf(endpoint)
      return policy.planFor(subject.endpoint)
    }
    if (typeof url !== 'string') return policy.base
    const path = decodePath(PATH.exec(url)![1] || '/')
    const entry = policy.table?.forPath(method, path)
    if (this.#readsEndpoint) subject.endpoint = attributeOf(`${method} ${entry?.pattern ?? path}`)
    if (policy.readsPaths) notePath(subject, path, LENIENT, false)
    return policy.planAt(entry)
  }
}

function attributeOf(value: unknown): AttributeValue {
  if (!isPresent(value)) return undefined
  return typeof value === 'string' ? detached(value) : (value as AttributeValue)
}

const awaitsEnd = (outcome: Outcome) => isSlot(outcome) || countsByOutcome(ruleOf(outcome).options)

/** Servers write a hyphen for what they lack. */
const isPresent = (value: unknown) => !isAbsent(value) && value !== '-'
