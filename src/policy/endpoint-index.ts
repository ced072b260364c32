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

/** What an endpoint matches, whatever the path. */
interface Matches {
  readonly keys: ReadonlySet<string>
  readonly ids: readonly number[]
  /** The route's pattern, if some of its paths may match more. It is empty where there is no route. */
  readonly divided: string | undefined
}

/** Says which path the subject's endpoint stands for. */
export function notePath(subject: Subject, path: string, dialect: Dialect, isRouted = true): void {
  hide(subject, REQUEST, { path, dialect, isRouted } satisfies Request)
}

/** Collects every match. */
function into(keys: Set<string>): Visitor {
  return ({ key }) => !keys.add(key)
}

/** Finds the conditions whose `endpoint` patterns match a subject. */
export class EndpointIndex {
  readonly #idsByPattern = new Map<string, number[]>()
  readonly #tables = new Map<Dialect, RouteTable>()
  /** By endpoint: of a call, and of a route of the app. */
  readonly #forCalls = new Map<string, Matches>()
  readonly #forRoutes = new Map<string, Matches>()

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
    let matches = known.get(endpoint)
    if (!matches) {
      matches = this.#matchesOf(endpoint, request)
      if (known.size >= MAX_CACHED_ENDPOINTS) known.clear()
      known.set(endpoint, matches)
    }
    if (!request || matches.divided === undefined) return matches.ids

    const keys = new Set(matches.keys)
    this.#tableFor(request.dialect).forPath(String(subject.method), request.path, matches.divided, into(keys))
    return keys.size === matches.keys.size ? matches.ids : this.#idsOf(keys)
  }

  #matchesOf(endpoint: string, request: Request | undefined): Matches {
    const table = this.#tableFor(request?.dialect ?? EXACT)
    const keys = new Set<string>()
    if (request) table.forEndpoint(endpoint, into(keys))
    else table.forCall(endpoint, into(keys))
    const pattern = isOperation(endpoint) || request?.isRouted === false ? '' : splitEndpoint(endpoint)[1]
    const isDivided = request && (pattern === '' || table.divides(pattern))
    return { keys, ids: this.#idsOf(keys), divided: isDivided ? pattern : undefined }
  }

  #idsOf(keys: ReadonlySet<string>): number[] {
    return [...keys].flatMap((key) => this.#idsByPattern.get(key)!).sort((a, b) => a - b)
  }

  #tableFor(dialect: Dialect): RouteTable {
    if (!this.#tables.has(dialect))
      this.#tables.set(dialect, new RouteTable([...this.#idsByPattern.keys()], dialect))
    return this.#tables.get(dialect)!
  }
}
