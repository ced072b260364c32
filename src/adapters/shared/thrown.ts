/** Frameworks take some values that are no Error, such as undefined, as leave to go on. */
export function asError(thrown: unknown): Error {
  return typeof thrown === 'object' && thrown !== null ? (thrown as Error) : new Error(String(thrown))
}
