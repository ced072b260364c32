import {
  escapesColon,
  fitsShape,
  isOperation,
  PARAMETER,
  shapeOf,
  splitEndpoint,
  variantsOf,
  WILDCARD,
} from './route-pattern.js'

/** How a framework's router compares paths. */
export interface Dialect {
  readonly ignoresCase: boolean
  readonly ignoresTrailingSlash: boolean
}

export const EXACT: Dialect = { ignoresCase: false, ignoresTrailingSlash: false }

export interface Entry {
  /** As the user wrote it. */
  readonly key: string
  readonly pattern: string
  /** Sorts before the rank of every less specific entry. */
  readonly rank: string
}

/** Is given each match, the most specific first, until it returns true. */
export type Visitor = (entry: Entry) => boolean
const FIRST: Visitor = () => true

class Node {
  /** By the shape of the next segment. */
  readonly children = new Map<string, Node>()
  /** The shapes among those that are more than plain text, the most specific first. */
  readonly shapes: string[] = []
  /** By method, with '' for any. */
  readonly entries = new Map<string, Entry[]>()

  childFor(shape: string): Node {
    if (!this.children.has(shape)) {
      this.children.set(shape, new Node())
      if (rankOf(shape) > TEXT) {
        this.shapes.push(shape)
        this.shapes.sort((a, b) => rankOf(a) - rankOf(b) || b.length - a.length)
      }
    }
    return this.children.get(shape)!
  }
}

const TEXT = 2

/** Text, then `:name.json`, `:name`, `sign_in*` and `*`. Below these come the ranks for a method, and for none. */
function rankOf(shape: string): number {
  if (shape.endsWith(WILDCARD)) return shape === WILDCARD ? 6 : 5
  if (shape.includes(PARAMETER)) return shape === PARAMETER ? 4 : 3
  return TEXT
}

interface Search {
  readonly method: string
  readonly segments: readonly string[]
  /** Whether a parameter may stand for this segment. */
  readonly isVariable: (i: number) => boolean
  readonly visit: Visitor
}

/** Finds the most specific key for an endpoint or a path, in time that does not grow with the table. */
export class RouteTable {
  /** The first two keys that match the same requests, if any do. */
  twins: [earlier: string, later: string] | undefined
  readonly #root = new Node()
  readonly #operations = new Map<string, Entry>()
  /** By the pattern of an app's route. */
  readonly #routeShapes = new Map<string, string[]>()

  constructor(
    keys: readonly string[],
    private readonly dialect: Dialect,
  ) {
    for (const key of keys.filter(isOperation)) this.#operations.set(key, { key, pattern: key, rank: '' })
    const routes = keys.filter((key) => !isOperation(key)).map((key) => [key, splitEndpoint(key)[1]] as const)
    for (const [key, pattern] of routes) {
      const [first] = this.#add(key, pattern)
      if (first!.key !== key) this.twins ??= [first!.key, key]
    }
    // Afterwards, so that a key which spells a variant out comes first.
    for (const [key, pattern] of routes) {
      for (const variant of variantsOf(pattern)) if (variant !== pattern) this.#add(key, variant)
    }
  }

  /** For all the requests of an app's route, such as `GET /users/:id`, or for an operation. */
  forEndpoint(endpoint: string, visit = FIRST): Entry | undefined {
    if (isOperation(endpoint)) return [this.#operations.get(endpoint)].find((entry) => entry && visit(entry))
    const [method, pattern] = splitEndpoint(endpoint)
    const segments = this.segmentsOf(shapeOf(pattern))
    return find(this.#root, 0, {
      method,
      segments,
      isVariable: (i) => segments[i]!.includes(PARAMETER),
      visit,
    })
  }

  /**
   * For one request. A parameter does not match where the route that serves it, `pattern`, spells the
   * segment out: the router preferred that spelling.
   */
  forPath(method: string, path: string, pattern = '', visit = FIRST): Entry | undefined {
    const segments = this.segmentsOf(path)
    if (!this.#routeShapes.has(pattern)) this.#routeShapes.set(pattern, this.segmentsOf(shapeOf(pattern)))
    const shape = this.#routeShapes.get(pattern)!
    const isVariable = (i: number) => segments[i] !== '' && shape[i] !== segments[i]
    return find(this.#root, 0, { method, segments, isVariable, visit })
  }

  /** For an endpoint that no router gave, so it may be a path, such as `HEAD /orders/7?tab=1`, or a pattern. */
  forCall(endpoint: string, visit = FIRST): Entry | undefined {
    if (isOperation(endpoint)) return this.forEndpoint(endpoint, visit)
    const [given, path] = splitEndpoint(endpoint)
    const method = given.toUpperCase().replace(/^HEAD$/, 'GET')
    const isPattern = /^[^?]*\/[:*]/.test(path)
    if (isPattern || escapesColon(path)) {
      // A path may hold `::` as well, in an IPv6 address. So alone, that only leads to a key with an escaped colon.
      const visitIfEscaped: Visitor = (entry) => escapesColon(entry.pattern) && visit(entry)
      const entry = this.forEndpoint(method ? `${method} ${path}` : path, isPattern ? visit : visitIfEscaped)
      if (entry) return entry
    }
    return this.forPath(method, path.replace(/[?#].*/s, ''), '', visit)
  }

  /** Whether an entry may name just some of the paths that lead to `pattern`. If not, no path need be looked up. */
  divides(pattern: string): boolean {
    let node: Node | undefined = this.#root
    for (const shape of this.segmentsOf(shapeOf(pattern))) {
      if (shape !== PARAMETER && (rankOf(shape) > TEXT || /[*?+({[]/.test(shape))) return true
      const wide = Number(node?.children.has(PARAMETER)) + Number(node?.children.has(WILDCARD))
      if (shape === PARAMETER && node && node.children.size > wide) return true
      node = node?.children.get(shape)
    }
    return false
  }

  /** Returns all the entries for the same method and shape. */
  #add(key: string, variant: string): Entry[] {
    const [method, pattern] = splitEndpoint(key)
    const shapes = this.segmentsOf(shapeOf(variant))
    const { entries } = shapes.reduce((node, shape) => node.childFor(shape), this.#root)
    if (!entries.has(method)) entries.set(method, [])
    entries.get(method)!.push({ key, pattern, rank: shapes.map(rankOf).join('') + (method ? 0 : 1) })
    return entries.get(method)!
  }

  segmentsOf(path: string): string[] {
    const segments = (this.dialect.ignoresCase ? path.toLowerCase() : path).split('/').slice(1)
    if (this.dialect.ignoresTrailingSlash && segments.length > 1 && segments.at(-1) === '') segments.pop()
    return segments
  }
}

function find(node: Node, i: number, search: Search): Entry | undefined {
  const segment = search.segments[i]
  if (segment === undefined) return entryOf(node, search)
  const spelled = node.children.get(segment)
  let entry = spelled && find(spelled, i + 1, search)
  for (const shape of node.shapes) {
    if (entry) break
    if ((shape.includes(PARAMETER) && !search.isVariable(i)) || !fitsShape(segment, shape)) continue
    const child = node.children.get(shape)!
    if (shape.endsWith(WILDCARD)) entry = entryOf(child, search)
    else if (child !== spelled) entry = find(child, i + 1, search)
  }
  return entry
}

function entryOf({ entries }: Node, { method, visit }: Search): Entry | undefined {
  return entries.get(method)?.find(visit) ?? entries.get('')?.find(visit)
}
