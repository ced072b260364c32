import type { Entry, RouteTable } from '../policy/route-table.js'

/** The endpoint of every path that no route serves. */
const UNKNOWN = '*'

export const methodOf = (method: string) => (method === 'HEAD' ? 'GET' : method)

export function decodePath(path: string): string {
  try {
    return path.includes('%') ? decodeURI(path) : path
  } catch {
    return path
  }
}

/** A route of the app, for one method. Adapters keep one for each, so that a request builds no string. */
export class AppRoute {
  readonly endpoint: string
  /** Whether more than one path leads here, so that `routes` could name some of them. */
  readonly dynamic: boolean
  readonly #byEntry = new WeakMap<Entry, string>()

  /** Without a pattern, it stands for the paths that no route serves. */
  constructor(
    private readonly method: string,
    private readonly pattern?: string,
  ) {
    this.endpoint = pattern === undefined ? UNKNOWN : `${method} ${pattern}`
    this.dynamic = pattern === undefined || /[:*?+({[]/.test(pattern)
  }

  /** The endpoint of a request: this route's, unless `routes` names its path more closely. */
  endpointFor(table: RouteTable, path: string): string {
    const entry = table.forPath(this.method, path, this.pattern)
    if (!entry) return this.endpoint
    let endpoint = this.#byEntry.get(entry)
    if (endpoint === undefined) {
      const own = table.forEndpoint(this.endpoint)
      endpoint = own && own.rank <= entry.rank ? this.endpoint : `${this.method} ${entry.pattern}`
      this.#byEntry.set(entry, endpoint)
    }
    return endpoint
  }
}
