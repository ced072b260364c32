import { type Subject, textOf } from '../core/subject.js'
import { EXACT, RouteTable } from './route-table.js'

const MAX_CACHED_ENDPOINTS = 1000

/** Finds the conditions whose `endpoint` patterns match a subject. */
export class EndpointIndex {
  readonly #idsByPattern = new Map<string, number[]>()
  readonly #table: RouteTable
  readonly #found = new Map<string, number[]>()

  constructor(entries: readonly (readonly [pattern: string, id: number])[]) {
    for (const [pattern, id] of entries) {
      if (!this.#idsByPattern.has(pattern)) this.#idsByPattern.set(pattern, [])
      this.#idsByPattern.get(pattern)!.push(id)
    }
    this.#table = new RouteTable([...this.#idsByPattern.keys()], EXACT)
  }

  /** In ascending order. */
  idsFor(subject: Subject): readonly number[] {
    const endpoint = textOf(subject.endpoint, 'endpoint')
    if (endpoint === undefined) return []
    let ids = this.#found.get(endpoint)
    if (!ids) {
      if (this.#found.size >= MAX_CACHED_ENDPOINTS) this.#found.clear()
      const patterns = new Set<string>()
      this.#table.forCall(endpoint, ({ key }) => !patterns.add(key))
      ids = [...patterns].flatMap((pattern) => this.#idsByPattern.get(pattern)!).sort((a, b) => a - b)
      this.#found.set(endpoint, ids)
    }
    return ids
  }
}
