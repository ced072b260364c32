/** A value, or a promise of it. What is decided in process comes at once, and costs no promise. */
export type Eventually<T> = T | Promise<T>

/** Runs `step` on the value: at once, if it is there already. */
export function after<T, U>(value: Eventually<T>, step: (value: T) => Eventually<U>): Eventually<U> {
  return value instanceof Promise ? value.then(step) : step(value)
}

/** The step that changes nothing. */
export const asIs = <T>(value: T): T => value

export function all<T>(values: readonly Eventually<T>[]): Eventually<T[]> {
  return values.some((value) => value instanceof Promise) ? Promise.all(values) : (values as T[])
}
