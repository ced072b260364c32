import { invalid } from '../base/errors.js'
import { isMapping, isWholeNumber } from '../base/validation.js'
import type { Calendar } from '../core/algorithms/algorithm.js'
import type { Period } from '../core/check.js'
import type { Subject } from '../core/subject.js'
import { Calendars } from './calendar.js'
import type { Limit, RuleOptions } from './policy.js'

/** An attribute that a rule reads. */
export interface Need {
  readonly attribute: string
  /** The rule's own function that gives it, if one does. */
  readonly read?: ((req: never) => unknown) | undefined
  /** Asked once the needs before it have been read. Without it, the answer is yes. */
  readonly isNeeded?: ((attributes: Subject) => boolean) | undefined
}

/** Where a field comes from, unless it is a plain value. A function's result is an attribute like any other. */
export function needOf(rule: string, field: string, value: unknown): Need | undefined {
  if (typeof value === 'function') return { attribute: `${rule}:${field}`, read: value as Need['read'] }
  return isMapping(value) && 'from' in value ? { attribute: value.from as string } : undefined
}

/** Undefined unless the text is a limit. */
export function limitInText(text: string): Limit | undefined {
  if (text === 'unlimited') return text
  return /^\d+$/.test(text) && isWholeNumber(Number(text)) ? Number(text) : undefined
}

/** A rule's `limit`, `anchor` and `timeZone`, which may differ from one caller to the next. */
export class PerCaller {
  readonly limit: Need | undefined
  readonly anchor: Need | undefined
  readonly timeZone: Need | undefined
  /** Whether a function gives the anchor or the zone. */
  readonly readsCalendar: boolean
  /** Shared with the routes that inherit from the rule. */
  readonly #calendars: Partial<Record<Period, Calendars>>

  constructor(
    private readonly rule: string,
    private readonly options: RuleOptions,
    parent: PerCaller | undefined,
  ) {
    this.limit = needOf(rule, 'limit', options.limit)
    this.anchor = needOf(rule, 'anchor', options.anchor)
    this.timeZone = needOf(rule, 'timeZone', options.timeZone)
    this.readsCalendar = Boolean(this.anchor?.read ?? this.timeZone?.read)
    this.#calendars = parent ? parent.#calendars : {}
  }

  limitFor(attributes: Subject): Limit {
    if (!this.limit) return this.options.limit as Limit
    const { attribute, read } = this.limit
    const given = attributes[attribute]
    if (given === 'unlimited' || isWholeNumber(given)) return given
    // Database drivers give a 64-bit column as a bigint or as text.
    const isText = typeof given === 'bigint' || typeof given === 'string'
    const parsed = !read && isText ? limitInText(String(given)) : undefined
    if (parsed !== undefined) return parsed
    const source = read ? 'its function must return' : `the attribute '${attribute}' must be`
    const isUnread = read && !(attribute in attributes)
    throw invalid(
      `the limit of rule '${this.rule}'`,
      given,
      isUnread ? NEEDS_REQUEST : `${source} a whole number from 0 to 10^12, or 'unlimited'`,
    )
  }

  /** A charge must not start a period by the default calendar only because a function had no request to read. */
  requireCalendar(attributes: Subject): void {
    const isUnread = (need: Need | undefined) => need?.read && !(need.attribute in attributes)
    const field = isUnread(this.anchor) ? 'anchor' : isUnread(this.timeZone) && 'timeZone'
    if (field) throw invalid(`the ${field} of rule '${this.rule}'`, undefined, NEEDS_REQUEST)
  }

  /** An attribute that is there but empty tells it too: it means the default. */
  tellsCalendar(attributes: Subject): boolean {
    return [this.anchor, this.timeZone].every((need) => !need || need.attribute in attributes)
  }

  calendarFor(period: Period, attributes: Subject): Calendar {
    const { anchor, timeZone, options } = this
    this.#calendars[period] ??= new Calendars(period, this.rule)
    return this.#calendars[period].get(
      anchor ? attributes[anchor.attribute] : options.anchor,
      timeZone ? attributes[timeZone.attribute] : options.timeZone,
    )
  }
}

export const NEEDS_REQUEST =
  'a function reads it from the request; pass the request, or its `rateLimit.subject`'
