import type { RouteTable } from '../policy/route-table.js'

/** The endpoint of every path that no route serves. */
const UNKNOWN = '*'

export const methodOf = (method: string) => (method === 'HEAD' ? 'GET' : method)

/** A route of the app, for one method. Adapters keep one for each, so that a request builds no string. */
export class AppRoute {
  readonly endpoint: string
  /** Whether more than one path leads here. */
  readonly #dynamic: boolean

  /** Without a pattern, it stands for the paths that no route serves. */
  constructor(
    readonly method: string,
    readonly pattern?: string,
  ) {
    this.endpoint = pattern === undefined ? UNKNOWN : `${method} ${pattern}`
    this.#dynamic = pattern === undefined || /[:*?+({[]/.test(pattern)
  }

  /** The endpoint of a request: this route's, unless `routes` names its path more closely. */
  endpointFor<Req>(table: RouteTable | undefined, req: Req, pathOf: (req: Req) => string): string {
    if (!table || !this.#dynamic) return this.endpoint
    const closer = table.forPath(this.method, pathOf(req), this.pattern)
    if (!closer) return this.endpoint
    const known = table.forEndpoint(this.endpoint)
    return known && known.rank <= closer.rank ? this.endpoint : `${this.method} ${closer.pattern}`
  }
}
