import { hide, type Subject, textOf } from '../core/subject.js'
import { isOperation, splitEndpoint } from './route-pattern.js'
import { type Dialect, EXACT, RouteTable, type Visitor } from './route-table.js'

const MAX_CACHED_ENDPOINTS = 1000
const REQUEST = ':request'

/** The request behind a subject's endpoint. */
interface Request {
  readonly path: string
  readonly dialect: Dialect
  /** Whether a router chose the endpoint, and so ruled out the app's other routes. */
  readonly isRouted: boolean
}

/** Says which path the subject's endpoint stands for. */
export function notePath(subject: Subject, path: string, dialect: Dialect, isRouted = true): void {
  hide(subject, REQUEST, { path, dialect, isRouted } satisfies Request)
}

/** Finds the conditions whose `endpoint` patterns match a subject. */
export class EndpointIndex {
  readonly #idsByPattern = new Map<string, number[]>()
  readonly #tables = new Map<Dialect, RouteTable>()
  /** By endpoint: the ids for a call, and for a route of the app if they are the same on all its paths. */
  readonly #forCalls = new Map<string, number[]>()
  readonly #forRoutes = new Map<string, number[]>()

  constructor(entries: readonly (readonly [pattern: string, id: number])[]) {
    for (const [pattern, id] of entries) {
      if (!this.#idsByPattern.has(pattern)) this.#idsByPattern.set(pattern, [])
      this.#idsByPattern.get(pattern)!.push(id)
    }
  }

  /** In ascending order. */
  idsFor(subject: Subject): readonly number[] {
    const endpoint = textOf(subject.endpoint, 'endpoint')
    if (endpoint === undefined) return []
    const request = subject[REQUEST] as Request | undefined
    const known = request ? this.#forRoutes : this.#forCalls
    let ids = known.get(endpoint)
    if (ids) return ids

    const table = this.#tableFor(request?.dialect ?? EXACT)
    const pattern = isOperation(endpoint) || request?.isRouted === false ? '' : splitEndpoint(endpoint)[1]
    const dependsOnPath = request && (pattern === '' || table.divides(pattern))
    const matched = new Set<string>()
    const collect: Visitor = ({ key }) => !matched.add(key)
    if (request) table.forEndpoint(endpoint, collect)
    else table.forCall(endpoint, collect)
    if (dependsOnPath) table.forPath(String(subject.method), request.path, pattern, collect)

    ids = [...matched].flatMap((key) => this.#idsByPattern.get(key)!).sort((a, b) => a - b)
    if (known.size >= MAX_CACHED_ENDPOINTS) known.clear()
    if (!dependsOnPath) known.set(endpoint, ids)
    return ids
  }

  #tableFor(dialect: Dialect): RouteTable {
    if (!this.#tables.has(dialect))
      this.#tables.set(dialect, new RouteTable([...this.#idsByPattern.keys()], dialect))
    return this.#tables.get(dialect)!
  }
}
