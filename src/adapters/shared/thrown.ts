/** Wraps a thrown value that is not an object: `next(undefined)` or `next('route')` would let the request pass. */
export function asError(thrown: unknown): Error {
  return typeof thrown === 'object' && thrown !== null ? (thrown as Error) : new Error(String(thrown))
}

/** Gives an error a status under the name that the framework reads, unless it has one under either name. */
export function setDefaultStatus(error: Error, name: 'status' | 'statusCode', status: number): void {
  if (!('status' in error || 'statusCode' in error)) Reflect.set(error, name, status)
}
