import { invalid } from '../base/errors.js'

/** Counted as text. `undefined`, `null` and `''` mean that the caller lacks the attribute. */
export type AttributeValue = string | number | bigint | boolean | Date | readonly string[] | null | undefined

export const isAbsent = (value: unknown) => value === undefined || value === null || value === ''

/** The attributes of one caller, such as `{ ip, endpoint, user }`. */
export type Subject = Readonly<Record<string, AttributeValue>>

/** The attributes that the adapters supply themselves. */
export const BUILT_IN: readonly string[] = ['ip', 'endpoint', 'method']

/** Sets an attribute that only rules see: it is not printed, serialised or copied with the others. */
export function hide(subject: Subject, attribute: string, value: unknown): void {
  Object.defineProperty(subject, attribute, { value, configurable: true })
}

/** A copy that may be added to. It still reads what the subject inherits, such as the getters of its class. */
export function copyOf(subject: Subject): Record<string, AttributeValue> {
  const copy = Object.assign({}, subject)
  if (Object.getPrototypeOf(subject) === Object.prototype) return copy
  // A getter must run on the subject itself, which alone has its private fields.
  return Object.setPrototypeOf(copy, new Proxy(subject, { get: (target, name) => Reflect.get(target, name) }))
}

/** As `copyOf`, with each value as it is now. A getter that throws is left for a rule that needs it to call again. */
export function snapshotOf(subject: Subject): Subject {
  const copy = copyOf(subject)
  for (let owner = subject; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner)) {
      try {
        const value = subject[name]
        const kept = Array.isArray(value) ? [...value] : value instanceof Date ? new Date(value) : value
        hide(copy, name, kept)
      } catch {}
    }
  }
  return copy
}

/** The attributes of both, hidden ones too. */
export function joinSubjects(earlier: Subject, later: Subject): Subject {
  const joined = { ...earlier, ...later }
  for (const subject of [earlier, later]) {
    for (const attribute of Object.getOwnPropertyNames(subject)) {
      if (!Object.prototype.propertyIsEnumerable.call(subject, attribute))
        hide(joined, attribute, subject[attribute])
    }
  }
  return joined
}

/** An attribute as text, or undefined if the caller lacks it. */
export function textOf(value: unknown, attribute: string): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : value
  if (value === undefined || value === null || Number.isNaN(value)) return undefined
  if (typeof value !== 'object' && typeof value !== 'function') return String(value)
  // An id object, such as MongoDB's, writes itself out. Any other would put all callers under one key.
  const text = typeof value === 'object' && typeof value.toString === 'function' ? String(value) : undefined
  if (text === undefined || text.includes('[object ')) {
    throw invalid(`the attribute '${attribute}'`, value, 'use a string or a number')
  }
  return text || undefined
}
