import { AppRoute, decodePath, methodOf, patternText } from '../../http/endpoint.js'
import type { RouteTable } from '../../policy/route-table.js'
import {
  type App,
  copyOf,
  isApp,
  isRouter,
  isSameApp,
  type Layer,
  limiterIn,
  matchOf,
  mountsApp,
  type Route,
  type Router,
  routerOf,
} from './layers.js'
import { MountPatterns } from './patterns.js'

/** A layer that is the limiter, or can lead to a route. */
interface Step {
  readonly layer: Layer
  readonly route: Route | undefined
  /** A route's pattern, or for a mount the object that works its pattern out. */
  readonly pattern: string | MountPatterns
  /** The start of every path that it matches, in lower case: far cheaper to test than the layer. */
  readonly start: string
  readonly holdsLimiter: boolean
  /** A wildcard route for every method whose handlers take `next`, such as `app.all('/api/*', authenticate)`. */
  readonly mayPassOn?: boolean
}

/** A pattern in the app, with its mount paths. They are kept as a tree, so that a request builds no string. */
class AppPattern {
  readonly #inner = new Map<string, AppPattern>()
  readonly #routes = new Map<string, AppRoute>()
  #subApp: AppPattern | undefined

  constructor(
    private readonly pattern: string | undefined,
    /** Whether it is a route, whose handler sees the path decoded. */
    readonly isRoute: boolean,
  ) {}

  /** Stands for every route of a sub-app that is mounted here. */
  get subApp(): AppPattern {
    this.#subApp ??= new AppPattern(`${this.#prefix}/*`, false)
    return this.#subApp
  }

  get #prefix(): string {
    return this.pattern!.replace(/\/$/, '')
  }

  /** Whether this names just some of the paths of a wildcard route. */
  isWithin(wildcard: AppPattern): boolean {
    const [start = ''] = wildcard.pattern!.split(/[{*]/)
    return this.pattern!.startsWith(start) && !/^\/?\{?\*/.test(this.pattern!.slice(start.length))
  }

  inner(pattern: string): AppPattern {
    let appPattern = this.#inner.get(pattern)
    if (!appPattern) {
      appPattern = new AppPattern(pattern === '/' ? this.#prefix || '/' : this.#prefix + pattern, true)
      this.#inner.set(pattern, appPattern)
    }
    return appPattern
  }

  routeFor(method: string): AppRoute {
    if (!this.#routes.has(method)) this.#routes.set(method, new AppRoute(method, this.pattern))
    return this.#routes.get(method)!
  }
}

/** The state of the search for one request's route. */
interface Search {
  readonly apps: readonly App[]
  /** In lower case. */
  readonly method: string
  /** Routes before the limiter have passed the request on, so they count only if it is never seen. */
  pastLimiter: boolean
  fallback: AppPattern | undefined
  /** The first route that may pass the request on. It is the endpoint unless a narrower one follows. */
  catchAll: AppPattern | undefined
}

/** Finds the endpoint of an Express request: the first route that matches, from the limiter on. */
export class ExpressRoutes {
  readonly #root = new AppPattern('', false)
  readonly #unknown = new AppPattern(undefined, false)
  readonly #steps = new WeakMap<Router, { length: number; steps: Step[] }>()

  constructor(private readonly limiter: object) {}

  /** `apps` are the limiter's app and those that it is mounted in, outermost first. */
  endpointOf(apps: readonly App[], method: string, path: string, table: RouteTable | undefined): string {
    const search: Search = {
      apps,
      method: method.toLowerCase(),
      pastLimiter: false,
      fallback: undefined,
      catchAll: undefined,
    }
    const appPattern =
      this.#search(search, routerOf(apps[0]!), path, this.#root, 0) ?? search.catchAll ?? search.fallback
    const route = (appPattern ?? this.#unknown).routeFor(methodOf(method))
    if (!route.isDividedBy(table)) return route.endpoint
    const single = appPattern ? withSingleSlashes(apps, path) : path
    return route.endpointFor(table, appPattern?.isRoute ? decodePath(single) : single)
  }

  #search(
    search: Search,
    router: Router,
    path: string,
    appPattern: AppPattern,
    depth: number,
  ): AppPattern | undefined {
    const lower = path.toLowerCase()
    for (const { layer, route, pattern, start, holdsLimiter, mayPassOn } of this.#stepsOf(router)) {
      if (!lower.startsWith(start) || (route && !serves(route, search.method))) continue
      const match = matchOf(layer, path)
      if (!match) continue
      search.pastLimiter ||= holdsLimiter
      if (typeof pattern === 'string') {
        const found = appPattern.inner(pattern)
        if (!search.pastLimiter) search.fallback ??= found
        else if (mayPassOn) search.catchAll ??= found
        else return narrower(found, search)
      } else if (!holdsLimiter) {
        const mount = appPattern.inner(pattern.of(match))
        const inner = routerIn(layer, search.apps[depth + 1])
        if (inner) {
          const rest = path.slice(match.path.length)
          const innerDepth = inner === layer.handle ? depth : depth + 1
          const found = this.#search(
            search,
            inner,
            rest.startsWith('/') ? rest : `/${rest}`,
            mount,
            innerDepth,
          )
          if (found) return found
        } else if (search.pastLimiter && match.path !== '') {
          return narrower(mount.subApp, search)
        } else {
          // A sub-app without a mount path matches every path, and passes on those that it does not serve.
          search.fallback ??= mount.subApp
        }
      }
    }
    return undefined
  }

  #stepsOf(router: Router): Step[] {
    let cached = this.#steps.get(router)
    if (cached?.length !== router.stack.length) {
      cached = {
        length: router.stack.length,
        steps: router.stack.flatMap((layer) => this.#stepsIn(router, layer)),
      }
      this.#steps.set(router, cached)
    }
    return cached.steps
  }

  #stepsIn(router: Router, layer: Layer): Step[] {
    const { route, handle } = layer
    if (route) {
      const holdsLimiter = route.stack.some((inner) => limiterIn(inner.handle) === this.limiter)
      // `app.all` adds a handler for each method, and `router.all` one for all of them.
      const takesNext =
        serves(route, 'trace') && route.stack.every((inner) => (inner.handle as () => void).length > 2)
      return [route.path].flat(Number.POSITIVE_INFINITY).map((path) => {
        const pattern = patternText(path)
        const start = /^(?:\/[\w-]+(?=\/|$))*/.exec(pattern)![0].toLowerCase()
        const mayPassOn = takesNext && pattern.includes('*')
        return { layer: copyOf(layer, router, path), route, pattern, start, holdsLimiter, mayPassOn }
      })
    }
    const holdsLimiter = limiterIn(handle) === this.limiter
    if (!holdsLimiter && !isRouter(handle) && !mountsApp(layer)) return []
    // Matching writes to the layer, so it is done on one that inherits from it.
    const probe: Layer = Object.create(layer)
    return [{ layer: probe, route, pattern: new MountPatterns(probe), start: '', holdsLimiter }]
  }
}

/** Express 4 lets a doubled slash follow a mount path. */
export function withSingleSlashes(apps: readonly App[], path: string): string {
  return apps[0]!._router ? path.replaceAll('//', '/') : path
}

/** Undefined for a sub-app, unless it leads to the limiter as `next` does: the others cannot be seen into. */
function routerIn({ handle }: Layer, next: App | undefined): Router | undefined {
  if (isRouter(handle)) return handle
  return next && (!isApp(handle) || isSameApp(handle, next)) ? routerOf(next) : undefined
}

const narrower = (appPattern: AppPattern, { catchAll }: Search) =>
  !catchAll || appPattern.isWithin(catchAll) ? appPattern : catchAll

function serves({ methods }: Route, method: string): boolean {
  return Boolean(methods._all || methods[method] || (method === 'head' && methods.get))
}
