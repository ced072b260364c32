import type { Log } from '../base/log.js'
import { validate } from '../base/validation.js'
import { afreshMessage, startingAfresh } from '../policy/afresh.js'
import { CompiledPolicy, declaredAt, type Plan, type Shorthand } from '../policy/compile.js'
import type { Context, Place } from '../policy/counter.js'
import type { Policy, RouteOptions } from '../policy/policy.js'
import type { Dialect } from '../policy/route-table.js'
import { policySchema, routeSchema } from '../policy/schema.js'
import type { PolicySource, Watch } from '../sources/source.js'
import type { Backend } from './backend.js'

/** The policy in force, and what must carry over when another takes its place. */
export class LivePolicy {
  current: CompiledPolicy
  /** Its source has given no policy yet, and there are no inline rules. */
  unknown = false
  /** Something for the first requests to wait for, while the source makes its first attempt. */
  loading: Promise<void> | undefined
  readonly #declared = new Map<string, { route: RouteOptions | false; place: string }>()
  /** What `current` was compiled from. */
  #written: { readonly policy: Policy; readonly shorthand: Shorthand | undefined }
  readonly #shorthandName: string | undefined
  #dialect: Dialect | undefined
  #place: Place | undefined
  #watch: Watch | undefined
  readonly #listeners: (() => void)[] = []

  constructor(
    policy: Policy,
    private readonly context: Context,
    shorthand: Shorthand | undefined,
    private readonly log: Log,
  ) {
    this.current = new CompiledPolicy(policy, context, shorthand)
    this.#written = { policy, shorthand }
    this.#shorthandName = shorthand?.name
  }

  /** The units that a cost may name. Undefined while they cannot be known. */
  get units(): ReadonlySet<string> | undefined {
    return this.unknown ? undefined : this.current.units
  }

  follow(source: PolicySource, backend: Backend): void {
    this.unknown = this.current.base.rules.length === 0
    this.#watch = backend.watch(source, (policy) => this.set(policy))
    this.loading = this.#watch.firstRead?.then(() => {
      this.loading = undefined
    })
  }

  /** Throws, and changes nothing, if the policy is bad or does not fit the app's routes. */
  set(policy: unknown): void {
    validate(policySchema, policy, 'the policy')
    const previous = this.current
    // A route's own rule fields go on changing the rule that was written at the top level.
    const name = this.#shorthandName
    const isListed = name !== undefined && Object.hasOwn((policy as Policy).rules, name)
    this.#compile(policy as Policy, isListed ? { name, unnamed: false, isListed } : undefined)
    // Rules that only stood in for a source's first policy have counted nothing.
    const afresh = this.loading ? [] : startingAfresh(previous, this.current)
    if (afresh.length > 0) this.log.warn(afreshMessage(afresh))
    this.unknown = false
    for (const listener of this.#listeners) listener()
  }

  /** Calls `listener` whenever `current` has been replaced. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener)
  }

  /** Says where the limiter is in its app. The rules whose counts depend on that get new counters. */
  bind(place: Place): void {
    this.#place = place
    this.#compile(this.#written.policy, this.#written.shorthand)
    for (const listener of this.#listeners) listener()
  }

  useDialect(dialect: Dialect): void {
    this.#dialect = dialect
    this.current.useDialect(dialect)
  }

  /** Adds a route's own options, under this policy and every later one. */
  declare(endpoint: string, given: unknown, place = declaredAt(endpoint)): Plan {
    validate(routeSchema, given, place, place)
    const route = given as RouteOptions | false
    let plan = this.current.base
    try {
      plan = this.current.declare(endpoint, route, place)
    } catch (error) {
      // It may build on rules that are still to come.
      if (!this.unknown) throw error
    }
    this.#declared.set(endpoint, { route, place })
    return plan
  }

  close(): void {
    this.#watch?.stop()
  }

  #compile(policy: Policy, shorthand: Shorthand | undefined): void {
    const next = new CompiledPolicy(policy, this.context, shorthand, this.#place)
    if (this.#dialect) next.useDialect(this.#dialect)
    for (const [endpoint, { route, place }] of this.#declared) next.declare(endpoint, route, place)
    this.current = next
    this.#written = { policy, shorthand }
  }
}
