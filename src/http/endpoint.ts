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
  #table: RouteTable | undefined
  #divided = false
  readonly #byEntry = new WeakMap<Entry, string>()

  /** Without a pattern, it stands for the paths that no route serves. */
  constructor(
    private readonly method: string,
    private readonly pattern?: string,
  ) {
    this.endpoint = pattern === undefined ? UNKNOWN : `${method} ${pattern}`
  }

  /** Whether the endpoint depends on the path, because `routes` names only some of those that lead here. */
  isDividedBy(table: RouteTable | undefined): table is RouteTable {
    if (table !== this.#table) {
      this.#table = table
      this.#divided = table !== undefined && (this.pattern === undefined || table.divides(this.pattern))
    }
    return this.#divided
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
