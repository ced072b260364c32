import type { Dialect, Entry, RouteTable } from '../policy/route-table.js'

/** The endpoint of every path that no route serves. */
const UNKNOWN = '*'

/** A value, or a function for one that takes work and is not always needed. */
export type Lazy<T> = T | (() => T)

export const valueOfLazy = <T extends string | undefined>(lazy: Lazy<T>) =>
  typeof lazy === 'function' ? lazy() : lazy

/** For a router that is lenient or unknown, so that no spelling of a path escapes its limit. */
export const LENIENT: Dialect = { ignoresCase: true, ignoresTrailingSlash: true }

/** The path as an app that parses its URLs sees it, decoded and with `..` resolved. */
export const pathOfUrl = (url: string) => decodePath(URL.parse(url, 'http://host')?.pathname ?? url)

/** False if `pathsOfUrl` is sure to give one path. */
export const mayHaveManyPaths = (url: string) => /\\|\/(?:[/.]|%2e)/i.test(url)

/**
 * Each path that an app may see in a request's target: as `URL` resolves it, as it was sent, and with
 * backslashes as slashes, as `url.parse` has it. Connect uses the last two.
 */
export function pathsOfUrl(url: string): string[] {
  const sent = url.replace(/^[a-z][a-z\d+.-]*:\/\/[^/\\?#]*|[?#].*/gis, '') || '/'
  return [...new Set([pathOfUrl(url), decodePath(sent), decodePath(sent.replaceAll('\\', '/'))])]
}

/** A route's pattern as text. It may be a regular expression. */
export const patternText = (path: unknown) => (typeof path === 'string' ? path : `/(${path})`)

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
  readonly #dividedBy = new WeakMap<RouteTable, boolean>()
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
    if (!table) return false
    let divided = this.#dividedBy.get(table)
    if (divided === undefined) {
      divided = this.pattern === undefined || table.divides(this.pattern)
      this.#dividedBy.set(table, divided)
    }
    return divided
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

/** Some servers accept any word as a method, so what is remembered by method must be bounded. */
const MAX_METHODS = 64

/** Finds endpoints for a framework that tells the pattern of a request's route, or has no routes at all. */
export class Endpoints {
  readonly #routes = new Map<string, Map<string | undefined, AppRoute>>()

  of(method: string, pattern: string | undefined, path: Lazy<string>, table: RouteTable | undefined): string {
    let route = this.#routes.get(method)?.get(pattern)
    if (!route) {
      if (this.#routes.size > MAX_METHODS) this.#routes.clear()
      route = new AppRoute(method, pattern)
      this.#routes.set(method, (this.#routes.get(method) ?? new Map()).set(pattern, route))
    }
    if (!route.isDividedBy(table)) return route.endpoint
    return route.endpointFor(table, valueOfLazy(path))
  }
}
