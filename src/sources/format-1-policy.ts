import { ENDPOINT, patternProblem } from '../policy/route-pattern.js'

/** An operation's name that no caller has. */
const NO_ENDPOINT = 'headgate.no-endpoint'

const isRefused = (endpoint: unknown) =>
  typeof endpoint === 'string' && (!ENDPOINT.test(endpoint) || patternProblem(endpoint) !== undefined)

/**
 * Hands a published policy to `use`. Release 0.1 published endpoints that no request has, such as 'get /a', which
 * are errors now. They must not cost the whole policy, so they match nothing, and `onRefused` is told of them.
 */
export function withPublished<T>(
  document: string,
  use: (policy: unknown) => T,
  onRefused?: (error: unknown) => void,
): T {
  try {
    return use(JSON.parse(document))
  } catch (error) {
    const policy = withoutRefusedEndpoints(document)
    if (!policy) throw error
    const result = use(policy)
    onRefused?.(error)
    return result
  }
}

/** Undefined if it has none. */
function withoutRefusedEndpoints(document: string): object | undefined {
  let found = false
  const replaced = (endpoint: unknown) => {
    if (endpoint === '*' || !isRefused(endpoint)) return endpoint
    found = true
    return NO_ENDPOINT
  }
  const policy = JSON.parse(document, (key, value: unknown) => {
    if (key !== 'endpoint') return value
    return Array.isArray(value) ? value.map(replaced) : replaced(value)
  })
  for (const key of Object.keys(policy?.routes ?? {}).filter(isRefused)) {
    found = true
    delete policy.routes[key]
  }
  return found ? policy : undefined
}
