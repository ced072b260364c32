import { cleanAddress } from '../base/address.js'
import type { AttributeValue } from '../core/subject.js'
import type { Engine } from '../limiter/engine.js'
import { requireCost } from '../limiter/question.js'
import type { Reading } from './stages.js'

/** What is known of a request so far. */
export interface Known {
  readonly req: unknown
  readonly subject: Record<string, AttributeValue>
  cost: number
}

/** An attribute that this many requests in a row lack, from the start, is probably read too early. */
const NEVER_PRESENT_AFTER = 20

/** Fills in a request's subject and cost from the user's functions. */
export class Subjects {
  /** How many requests have lacked each attribute; -1 once one has had it, or the warning is out. */
  readonly #absences = new Map<string, number>()

  constructor(private readonly engine: Engine) {}

  /** Calls the functions in turn. Returns a promise only if one of them did. */
  read(known: Known, readings: readonly Reading[], from = 0): Promise<void> | undefined {
    for (let i = from; i < readings.length; i++) {
      const reading = readings[i]!
      try {
        const value = reading.read(known.req as never)
        if (isThenable(value)) {
          return Promise.resolve(value)
            .then((awaited) => keep(known, reading, awaited))
            .catch((error: unknown) => this.#rethrowUnlessDryRun(reading, error))
            .then(() => this.read(known, readings, i + 1))
        }
        keep(known, reading, value)
      } catch (error) {
        this.#rethrowUnlessDryRun(reading, error)
      }
    }
    return undefined
  }

  /** Warns of an attribute that is never there. */
  notePresence(attribute: string, value: AttributeValue): void {
    const absences = this.#absences.get(attribute) ?? 0
    if (absences < 0) return
    const absent = value === undefined || value === null || value === ''
    const enough = absent && absences + 1 === NEVER_PRESENT_AFTER
    this.#absences.set(attribute, absent && !enough ? absences + 1 : -1)
    if (!enough) return
    const fix = 'if it comes from authentication or the body, those must be read before the limiter'
    this.engine.log.warn(
      `none of the first ${NEVER_PRESENT_AFTER} requests had the attribute '${attribute}': ${fix}`,
    )
  }

  #rethrowUnlessDryRun({ rule }: Reading, error: unknown): void {
    if (!rule) throw error
    this.engine.rethrowUnlessDryRun(rule, error)
  }
}

function keep(known: Known, { attribute }: Reading, value: unknown): void {
  if (attribute === undefined) known.cost = requireCost(value)
  else if (attribute === 'ip') known.subject.ip = cleanAddress(value) ?? known.subject.ip
  else known.subject[attribute] = value as AttributeValue
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'
}
