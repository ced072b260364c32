import { invalid } from '../base/errors.js'
import { within } from '../base/validation.js'

/** How a framework's router compares paths. */
export interface Dialect {
  readonly ignoresCase: boolean
  readonly ignoresTrailingSlash: boolean
}

export const EXACT: Dialect = { ignoresCase: false, ignoresTrailingSlash: false }

export interface Entry {
  /** As in `routes`. */
  readonly key: string
  readonly pattern: string
  /** Sorts before the rank of every less specific entry. */
  readonly rank: string
}

/** Entries by method, with '' for any. */
type Entries = Map<string, Entry>

class Node {
  readonly children = new Map<string, Node>()
  readonly ending: Entries = new Map()
  readonly wildcard: Entries = new Map()
}

const PARAMETER = ':'
const WILDCARD = '*'

/** Finds the most specific key of `routes` for an endpoint or a path, in time that does not grow with the table. */
export class RouteTable {
  readonly #root = new Node()

  constructor(
    keys: readonly string[],
    private readonly dialect: Dialect,
  ) {
    for (const key of keys) {
      const [method, pattern] = split(key)
      const segments = this.#shapeOf(pattern)
      let node = this.#root
      const wild = segments.at(-1) === WILDCARD
      for (const segment of wild ? segments.slice(0, -1) : segments) {
        if (!node.children.has(segment)) node.children.set(segment, new Node())
        node = node.children.get(segment)!
      }
      const entries = wild ? node.wildcard : node.ending
      const twin = entries.get(method)
      if (twin && dialect === EXACT) {
        throw invalid(within('routes', key), key, `it matches the same requests as '${twin.key}'; keep one`)
      }
      const kinds = segments.map((segment) => (segment === WILDCARD ? 4 : segment === PARAMETER ? 3 : 2))
      if (!twin) entries.set(method, { key, pattern, rank: kinds.join('') + (method ? 0 : 1) })
    }
  }

  /** For all the requests of an endpoint such as `GET /users/:id`. */
  forEndpoint(endpoint: string): Entry | undefined {
    const [method, pattern] = split(endpoint)
    if (!pattern.startsWith('/')) return
    const segments = this.#shapeOf(pattern)
    return find(this.#root, method, segments, 0, (i) => segments[i]!.includes(PARAMETER))
  }

  /**
   * For one request. A parameter does not match where the route that serves it, `pattern`, spells the
   * segment out: the router preferred that spelling.
   */
  forPath(method: string, path: string, pattern = ''): Entry | undefined {
    const segments = this.#segmentsOf(path)
    const shape = this.#shapeOf(pattern)
    return find(this.#root, method, segments, 0, (i) => segments[i] !== '' && shape[i] !== segments[i])
  }

  /** Whether an entry may name just some of the paths that lead to `pattern`. If not, no path need be looked up. */
  divides(pattern: string): boolean {
    let nodes = [this.#root]
    for (const segment of this.#shapeOf(pattern)) {
      if (segment !== PARAMETER && /[:*?+({[]/.test(segment)) return true
      const spellsOut = ({ children }: Node) => children.size > (children.has(PARAMETER) ? 1 : 0)
      if (segment === PARAMETER && nodes.some(spellsOut)) return true
      nodes = nodes.flatMap(({ children }) => children.get(segment) ?? [])
    }
    return false
  }

  #segmentsOf(path: string): string[] {
    const segments = (this.dialect.ignoresCase ? path.toLowerCase() : path).split('/').slice(1)
    if (this.dialect.ignoresTrailingSlash && segments.length > 1 && segments.at(-1) === '') segments.pop()
    return segments
  }

  /** The segments of a pattern, without the names of its parameters or their constraints. */
  #shapeOf(pattern: string): string[] {
    return this.#segmentsOf(pattern.replace(/:\w+(\([^)]*\))?/g, PARAMETER).replace(/\{?\*\w*\}?$/, WILDCARD))
  }
}

function split(key: string): [method: string, pattern: string] {
  const space = key.startsWith('/') ? -1 : key.indexOf(' ')
  return [key.slice(0, Math.max(0, space)), key.slice(space + 1)]
}

function find(
  node: Node | undefined,
  method: string,
  segments: readonly string[],
  i: number,
  fitsParameter: (i: number) => boolean,
): Entry | undefined {
  if (!node) return
  const segment = segments[i]
  if (segment === undefined) return node.ending.get(method) ?? node.ending.get('')
  return (
    find(node.children.get(segment), method, segments, i + 1, fitsParameter) ??
    (fitsParameter(i)
      ? find(node.children.get(PARAMETER), method, segments, i + 1, fitsParameter)
      : undefined) ??
    node.wildcard.get(method) ??
    node.wildcard.get('')
  )
}
