import { invalid, partOf } from '../base/errors.js'
import { within } from '../base/validation.js'
import { traitsOf } from '../core/algorithms/index.js'
import type { Scope } from '../core/check.js'
import type { Subject } from '../core/subject.js'
import { isPeriod } from './calendar.js'
import { type Conditions, conditionsOf } from './conditions.js'
import { refuseUncalled } from './conflicts.js'
import { requireCost } from './cost.js'
import { type Context, type Place, settingsOf } from './counter.js'
import { notePath } from './endpoint-index.js'
import type { Policy, RouteOptions, RuleOptions } from './policy.js'
import { isOperation } from './route-pattern.js'
import { type Dialect, type Entry, EXACT, RouteTable } from './route-table.js'
import { CompiledRule, requireSupplied } from './rule.js'

/** What applies to the requests of one route. */
export interface Plan {
  readonly rules: readonly CompiledRule[]
  readonly cost: RouteOptions<never>['cost']
  /** Every attribute that its rules count by. */
  readonly by: readonly string[]
  /** Nobody is exempt or denied, and no rule has conditions or functions, so keys are all that is needed of a subject. */
  readonly plain: boolean
  /** Whether one of its rules has a function that reads the caller. */
  readonly hasFunctions?: boolean
  /** The scope of its rules, which decides the path through the stores. */
  readonly scope: Scope | 'mixed'
  /** Its rule, if there is just one, it is no dry run, and the policy exempts and denies nobody. */
  readonly sole?: CompiledRule | undefined
  /** That rule, if a string subject tells all of its check, and a charge leaves nothing to do. */
  readonly byString?: CompiledRule | undefined
}

/** The rule that was written at the top level of the options, and that a route's own rule fields change. */
export interface Shorthand {
  readonly name: string
  readonly unnamed: boolean
  /** A later policy has it among its `rules`. */
  readonly isListed?: boolean
}

export const EXEMPT: Plan = { rules: [], cost: undefined, by: [], plain: true, scope: 'shared' }

/** The place of a route's own options, for errors. */
export const declaredAt = (endpoint: string) => `on ${endpoint}, config.rateLimit`

const MAX_RULES = 32
const MAX_CACHED_ENDPOINTS = 10_000

/** A valid policy, made ready for requests. Compiling throws for what the schema cannot see. */
export class CompiledPolicy {
  readonly base: Plan
  readonly exempt: Conditions | undefined
  readonly deny: Conditions | undefined
  /** What its rules count besides requests. */
  readonly units = new Set<string>()
  /** Whether a condition has an `endpoint`, and so needs `notePath`. */
  readsPaths = false
  readonly #routes = new Map<string, Plan>()
  /** The plans of routes that the app declares itself, as Fastify's `config.rateLimit` does. They beat `routes`. */
  readonly #declared = new Map<string, Plan>()
  readonly #byEndpoint = new Map<string, Plan>()
  #rules: readonly CompiledRule[] | undefined
  #table: RouteTable
  #dialect = EXACT

  constructor(
    { rules, routes = {}, exempt, deny }: Policy,
    private readonly context: Context,
    private readonly shorthand: Shorthand | undefined,
    private readonly place?: Place,
  ) {
    const base = Object.entries(rules).map(([name, options]) => {
      const short = name === shorthand?.name
      const unnamed = short && shorthand.unnamed
      return new CompiledRule(
        options,
        { name, route: '', ...(unnamed && this.#unnamedOrigin(options)) },
        context,
        short && !shorthand.isListed ? '' : within('rules', name),
      )
    })
    this.exempt = conditionsOf(exempt)
    this.deny = conditionsOf(deny)
    this.base = planOf(base, undefined, 'rules', Boolean(this.exempt ?? this.deny))
    this.readsPaths = [this.exempt, this.deny].some((each) => each?.attributes.includes('endpoint'))
    this.#noteRules(base)
    requireSupplied(this.exempt?.attributes ?? [], context, 'exempt')
    requireSupplied(this.deny?.attributes ?? [], context, 'deny')
    for (const [key, route] of Object.entries(routes)) {
      if (context.supplied && isOperation(key) && !/^[^/]+[.:][^/]+$/.test(key)) {
        throw invalid(
          within('routes', key),
          key,
          "start a path with '/', or name an operation like 'report.export'",
        )
      }
      this.#routes.set(key, this.#compileRoute(route, key, within('routes', key)))
    }
    this.#table = new RouteTable(this.routeKeys, EXACT)
    const [earlier, later] = this.#table.twins ?? []
    if (later)
      throw invalid(within('routes', later), later, `it matches the same requests as '${earlier}'; keep one`)
  }

  /** Undefined when the policy has no `routes`. */
  get table(): RouteTable | undefined {
    return this.#routes.size > 0 ? this.#table : undefined
  }

  get routeKeys(): string[] {
    return [...this.#routes.keys()]
  }

  /** Every rule, those of routes too. */
  get rules(): readonly CompiledRule[] {
    this.#rules ??= [
      ...new Set(
        [this.base, ...this.#routes.values(), ...this.#declared.values()].flatMap((plan) => plan.rules),
      ),
    ]
    return this.#rules
  }

  /** Every attribute that its rules and conditions read. */
  get attributes(): string[] {
    return [...new Set([...this.rules, this.exempt, this.deny].flatMap((part) => part?.attributes ?? []))]
  }

  /** Equal for limiters whose unnamed rules would share counters if they were mounted at the same place. */
  get unnamedIdentity(): string {
    return this.base.rules.find((rule) => rule.origin.settings !== undefined)?.counter.identity ?? ''
  }

  /** Lets conditions see the path of a request, since they may name only some of those that lead to its route. */
  notePath(subject: Subject, path: string): void {
    notePath(subject, path, this.#dialect)
  }

  useDialect(dialect: Dialect): void {
    this.#dialect = dialect
    this.#table = new RouteTable(this.routeKeys, dialect)
    this.#byEndpoint.clear()
  }

  declare(endpoint: string, route: RouteOptions | false, place: string): Plan {
    const plan = this.#compileRoute(route, endpoint, place, true)
    this.#declared.set(endpoint, plan)
    this.#byEndpoint.delete(endpoint)
    this.#rules = undefined
    return plan
  }

  deniesOrExempts(attributes: Subject): boolean {
    return Boolean(this.deny?.matches(attributes) || this.exempt?.matches(attributes))
  }

  planFor(endpoint: unknown): Plan {
    if (typeof endpoint !== 'string' || this.#routes.size + this.#declared.size === 0) return this.base
    let plan = this.#byEndpoint.get(endpoint)
    if (!plan) {
      if (this.#byEndpoint.size >= MAX_CACHED_ENDPOINTS) this.#byEndpoint.clear()
      plan = this.#declared.get(endpoint) ?? this.listedPlan(endpoint)
      this.#byEndpoint.set(endpoint, plan)
    }
    return plan
  }

  /** By `routes` alone. */
  listedPlan(endpoint: string): Plan {
    const entry = this.context.supplied ? this.#table.forEndpoint(endpoint) : this.#table.forCall(endpoint)
    return this.planAt(entry)
  }

  /** For what `table` has found, if anything. */
  planAt(entry: Entry | undefined): Plan {
    return entry ? this.#routes.get(entry.key)! : this.base
  }

  #noteRules(rules: readonly CompiledRule[]): void {
    for (const unit of unitsOf(rules)) this.units.add(unit)
    this.readsPaths ||= rules.some((rule) => rule.matchesEndpoints)
  }

  #unnamedOrigin(options: RuleOptions, suffix = '') {
    const { limiter = '', format1 } = this.place ?? {}
    return { settings: settingsOf(options), place: limiter + suffix, format1Place: format1 }
  }

  #compileRoute(route: RouteOptions | false, key: string, place: string, isDeclared = false): Plan {
    if (route === false) return EXEMPT
    const { cost, rules: named = {}, group, ...short } = route
    const changes = Object.entries(named).map(([name, change]) => ({
      name,
      change,
      place: within(within(place, 'rules'), name),
    }))
    if (Object.keys(definedOf(short)).length > 0) {
      changes.unshift({ name: this.shorthand?.name ?? 'default', change: short, place })
    }

    const rules = new Map(this.base.rules.map((rule) => [rule.name, rule]))
    for (const { name, change, place } of changes) {
      const parent = rules.get(name)
      if (change === false) {
        if (!rules.delete(name)) throw invalid(place, change, 'there is no rule of that name to drop')
        continue
      }
      const options = inherit(parent?.options, change)
      refuseUncalled(change, options, place)
      // Another message is no reason for another allowance.
      if (parent && !group && `${Object.keys(definedOf(change))}` === 'onLimit') {
        rules.set(name, new CompiledRule(options, parent.origin, this.context, place, parent))
        continue
      }
      // A group is a name.
      const unnamed = parent?.origin.settings !== undefined && !group
      const origin = {
        name,
        route: group ? `group ${group}` : key,
        ...(unnamed
          ? this.#unnamedOrigin(options, this.place?.routes)
          : isDeclared && { place: this.place?.routes }),
      }
      rules.set(name, new CompiledRule(options, origin, this.context, place, parent))
    }
    const plan = planOf([...rules.values()], cost, place, Boolean(this.exempt ?? this.deny))
    this.#noteRules(plan.rules)
    if (typeof cost === 'object') requireCost(cost, unitsOf(plan.rules), within(place, 'cost'))
    return plan
  }
}

export const unitsOf = (rules: readonly CompiledRule[]) => new Set(rules.flatMap(({ unit }) => unit ?? []))

/** `hasLists`: the policy has `exempt` or `deny`. */
function planOf(rules: CompiledRule[], cost: Plan['cost'], place: string, hasLists: boolean): Plan {
  if (rules.length > MAX_RULES) {
    throw invalid(
      partOf('the number of rules in', place),
      rules.length,
      `use at most ${MAX_RULES}; \`overrides\` have no limit`,
    )
  }
  const plain =
    !hasLists &&
    rules.every(
      ({ options, needs, keyNeeds }) =>
        !options.when && needs.length === keyNeeds.length && !keyNeeds[0]?.read,
    )
  const [scope = 'shared', other] = new Set(rules.map(({ counter }) => counter.scope))
  const sole = rules.length === 1 && !rules[0]!.counter.dryRun && !hasLists ? rules[0] : undefined
  const isByString = plain && sole?.usual && sole.by.length === 1 && scope !== 'split' && !sole.hasFollowUp
  const hasFunctions = rules.some(({ needs }) => needs.some(({ read }) => read))
  return {
    rules,
    cost,
    by: [...new Set(rules.flatMap(({ by }) => by))],
    plain,
    hasFunctions,
    scope: other ? 'mixed' : scope,
    sole,
    byString: isByString ? sole : undefined,
  }
}

/** A change of algorithm or window leaves behind the fields that the new one has no use for. */
function inherit(parent: RuleOptions | undefined, change: RuleOptions): RuleOptions {
  const { burst, maxDelay, anchor, timeZone, ...general } = parent ?? {}
  const algorithm = change.algorithm ?? (isPeriod(change.window) ? undefined : general.algorithm)
  const { family, queues } = traitsOf(algorithm)
  const { window, overrides } = { ...general, ...definedOf(change) }
  const hasPeriod =
    (anchor ?? timeZone) && (isPeriod(window) || overrides?.some((each) => isPeriod(each.window)))
  return {
    ...general,
    ...(hasPeriod && { anchor, timeZone }),
    algorithm,
    burst: family === 'bucket' ? burst : undefined,
    maxDelay: queues ? maxDelay : undefined,
    ...definedOf(change),
  }
}

/** A field that is `undefined` counts as left out. */
export function definedOf<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T
}
