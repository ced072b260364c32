import type { Log } from '../base/log.js'
import type { CompiledPolicy } from '../policy/compile.js'
import {
  fitsShape,
  isOperation,
  PARAMETER,
  shapeOf,
  splitEndpoint,
  variantsOf,
  WILDCARD,
} from '../policy/route-pattern.js'
import { methodOf } from './endpoint.js'

/** What an app serves. The method is '' for any. */
export type Served = readonly [method: string, pattern: string]

/** Warns of the keys of `routes` that match no route of the app, since such a key limits nothing. */
export class UnservedKeys {
  readonly #checked = new WeakSet<CompiledPolicy>()

  constructor(private readonly log: Log) {}

  /** Does its work once for each policy. */
  check(policy: CompiledPolicy, routesOf: () => Iterable<Served>): void {
    const { table } = policy
    if (!table || this.#checked.has(policy)) return
    this.#checked.add(policy)
    const shapesOf = (pattern: string) => variantsOf(pattern).map((each) => table.segmentsOf(shapeOf(each)))
    const routes = [...routesOf()].flatMap(([method, pattern]) =>
      shapesOf(pattern).map((shape) => ({ method: methodOf(method), shape })),
    )
    // An app without routes serves its paths in some way that cannot be seen.
    if (routes.length === 0) return
    // Most keys repeat a route, and so need not be compared with every other.
    const spelled = new Set(routes.flatMap(({ method, shape }) => [`${method} ${shape}`, ` ${shape}`]))

    for (const key of policy.routeKeys) {
      if (isOperation(key)) continue
      const [method, pattern] = splitEndpoint(key)
      const isServed = (shape: string[]) =>
        spelled.has(`${method} ${shape}`) ||
        routes.some(
          (route) => (!method || !route.method || method === route.method) && overlaps(shape, route.shape),
        )
      if (shapesOf(pattern).some(isServed)) continue
      const fix =
        'check its method, and write the whole path, with mount paths and prefixes. If middleware serves it, all is well'
      this.log.warnOnce(`the key '${key}' of \`routes\` matches no route of this app: ${fix}`)
    }
  }
}

/** Whether a key applies to some request that a route serves. In doubt, it does. */
function overlaps(key: readonly string[], route: readonly string[]): boolean {
  for (const [i, segment] of route.entries()) {
    if (/[*?+([{]/.test(segment)) return true
    const own = key[i]
    if (own === undefined) return false
    if (own.endsWith(WILDCARD)) return segment.includes(PARAMETER) || fitsShape(segment, own)
    if (own !== segment && !segment.includes(PARAMETER)) return false
  }
  return key.length === route.length
}
