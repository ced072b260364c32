import { cleanAddress } from '../base/address.js'
import { invalid, messageOf } from '../base/errors.js'
import { isThenable } from '../base/synchronous.js'
import { type AttributeValue, hide, isAbsent } from '../core/subject.js'
import type { Decision } from '../limiter/decision.js'
import type { Engine } from '../limiter/engine.js'
import type { Plan } from '../policy/compile.js'
import { type Cost, requireCost } from '../policy/cost.js'
import type { CompiledRule } from '../policy/rule.js'
import type { Reading } from './readings.js'
import type { Stage } from './stages.js'

/** Starts with `ip`, `endpoint` and `method`, and gains what the user's functions give. */
export type HttpSubject = Record<string, AttributeValue>

/** One request on its way through one limiter. A class, since after a burst V8 takes a literal's objects for long-lived. */
export class RequestState<Req = unknown> {
  cost: Cost = 1
  /** The decision that this limiter's last stage came to, and so wrote the quota headers for. */
  decision: Decision | undefined = undefined
  /** Set while the adapter cannot promise to call `finish`. */
  mayEndUnseen?: boolean

  constructor(
    readonly req: Req,
    readonly moreArguments: readonly unknown[] | undefined,
    readonly subject: HttpSubject,
    readonly plan: Plan,
    /** By index. A stage that has nothing to decide for this route is undefined. */
    readonly stages: readonly (Stage | undefined)[],
  ) {}
}

/** The address of requests that have none, so that they share one key. */
export const NO_ADDRESS = 'unknown'

/** An attribute that this many requests in a row lack, from the start, is probably read too early. */
const NEVER_PRESENT_AFTER = 20

/** Fills in a request's subject and cost from the user's functions. */
export class Subjects {
  /** How many requests have lacked each attribute; -1 once one has had it, or the warning is out. */
  readonly #absences = new Map<string, number>()

  constructor(private readonly engine: Engine) {}

  call(
    userFunction: (req: never, ...more: never[]) => unknown,
    { req, moreArguments }: RequestState,
  ): unknown {
    return moreArguments
      ? userFunction(req as never, ...(moreArguments as never[]))
      : userFunction(req as never)
  }

  /** Calls those of the functions that are needed, in turn. Returns a promise only if one of them did. */
  read(
    request: RequestState,
    stage: Pick<Stage, 'rulesFrom'>,
    readings: readonly Reading[],
    from = 0,
    done?: Set<unknown>,
  ): Promise<void> | undefined {
    for (let i = from; i < readings.length; i++) {
      const reading = readings[i]!
      if (i === stage.rulesFrom && this.engine.policy.current.deniesOrExempts(request.subject)) return
      try {
        if (done?.has(reading.attribute) || reading.isNeeded?.(request.subject) === false) continue
        // Only a reading that is not always needed can be in the list twice.
        if (reading.isNeeded) done = (done ?? new Set()).add(reading.attribute)
        const value = this.call(reading.read, request)
        if (isThenable(value))
          return this.#keepLater(request, reading, value).then(
            this.read.bind(this, request, stage, readings, i + 1, done),
          )
        this.#keep(request, reading, value)
      } catch (error) {
        this.#rethrowUnlessDryRun(reading, error)
      }
    }
    return undefined
  }

  warnOfNoAddress(subject: HttpSubject, plan: Plan): void {
    if (subject.ip !== NO_ADDRESS) return
    const usesAddress = ({ by, options }: CompiledRule) =>
      by.some((name) => name === 'ip' || (!options.optional && isAbsent(subject[name])))
    if (!plan.rules.some(usesAddress)) return
    const fix = "set the app's trusted proxies, or `identify.ip`"
    this.engine.log.warnOnce(
      `requests arrive without an address, as on a Unix socket, so they share one key: ${fix}`,
    )
  }

  async #keepLater(request: RequestState, reading: Reading, value: PromiseLike<unknown>): Promise<void> {
    try {
      this.#keep(request, reading, await value)
    } catch (error) {
      this.#rethrowUnlessDryRun(reading, error)
    }
  }

  #keep(request: RequestState, reading: Reading, value: unknown): void {
    const { attribute, isHidden } = reading
    if (attribute === undefined) {
      request.cost = requireCost(value, this.engine.policy.units)
    } else if (attribute === 'ip') {
      request.subject.ip = this.#addressIn(value) ?? request.subject.ip
    } else {
      if (isHidden) hide(request.subject, attribute, value)
      else request.subject[attribute] = value as AttributeValue
      if (reading.isWatched) reading.isWatched = this.#notePresence(attribute, value)
    }
  }

  /** Reads what `identify.ip` gave. */
  #addressIn(value: unknown): string | undefined {
    this.#notePresence('ip', value)
    if (isAbsent(value)) return
    const address = cleanAddress(typeof value === 'string' ? value.trim() : value)
    if (address === undefined) {
      const fix = "return one address; until then, such clients all count as the connection's address"
      this.engine.log.warnOnce('identify.ip', messageOf(invalid('what `identify.ip` gave', value, fix)))
    }
    return address
  }

  /** Tells whether the attribute is still to be watched. */
  #notePresence(attribute: string, value: unknown): boolean {
    const absences = this.#absences.get(attribute) ?? 0
    if (absences < 0) return false
    const absent = isAbsent(value)
    const enough = absent && absences + 1 === NEVER_PRESENT_AFTER
    this.#absences.set(attribute, absent && !enough ? absences + 1 : -1)
    if (!enough) return absent
    const fix =
      attribute === 'ip'
        ? "`identify.ip` gave nothing, so the connection's address was counted"
        : 'if it comes from authentication or the body, those must be read before the limiter'
    this.engine.log.warn(
      `none of the first ${NEVER_PRESENT_AFTER} requests had the attribute '${attribute}': ${fix}`,
    )
    return false
  }

  #rethrowUnlessDryRun({ rule }: Reading, error: unknown): void {
    if (!rule) throw error
    this.engine.rethrowUnlessDryRun(rule, error)
  }
}
