import { invalid, partOf } from './errors.js'

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'
}

/** For what a user's function returns where nothing waits for it: a rejection would end the process. */
export function ignoreRejection(value: unknown): void {
  if (isThenable(value)) value.then(undefined, () => {})
}

/** What a user's function returned, where it cannot be awaited. Throws if that is a promise. */
export function requireSynchronous<T>(value: T, place: string): T {
  if (!isThenable(value)) return value
  ignoreRejection(value)
  throw invalid(partOf('the result of', place), 'a promise', 'it may not be async here')
}
