// Express tells a middleware neither the route that will serve a request nor where it is mounted, so both
// are read from the router's own layers. This file holds what differs in them from version to version.

export interface Route {
  readonly path: unknown
  readonly methods: Readonly<Record<string, boolean | undefined>>
  readonly stack: readonly Layer[]
}

export interface Router {
  readonly stack: readonly Layer[]
  readonly caseSensitive?: boolean
  readonly strict?: boolean
}

export interface App {
  readonly parent?: App
  readonly mountpath?: unknown
  /** Only Express 4 has it, and throws on `router`. */
  readonly _router?: Router
  readonly router: Router
  enabled(setting: string): boolean
}

export interface Match {
  /** The part of the path that matched, as the client spelled it. */
  readonly path: string
  readonly params: Readonly<Record<string, string | string[] | undefined>>
  /** Since Express 5.3. */
  readonly pattern?: unknown
}

export interface Layer extends Partial<Match> {
  readonly name: string
  readonly handle: object
  readonly route?: Route
  readonly method?: string
  /** Only in Express 4. */
  readonly regexp?: RegExp
  /** Before Express 5.3 it returns true, and keeps the match on the layer. */
  match(path: string): Match | boolean
}

export const routerOf = (app: App) => app._router ?? app.router
export const isRouter = (handle: object): handle is Router => 'stack' in handle
export const isApp = (handle: object): handle is App => 'enabled' in handle
/** `app.use` hides a sub-app in a function of this name; `router.use` does not. */
export const mountsApp = ({ name, handle }: Layer) => name === 'mounted_app' || isApp(handle)

export function matchOf(layer: Layer, path: string): Match | undefined {
  try {
    const match = layer.match(path)
    return match === true ? { path: layer.path!, params: layer.params! } : match || undefined
  } catch {
    // A parameter that cannot be decoded: Express answers 400.
    return undefined
  }
}

/** A layer like this one that matches only `path`. Matching on it leaves the real one as it is. */
export function copyOf(layer: Layer, router: Router, path: unknown): Layer {
  const SameLayer = layer.constructor as new (path: unknown, options: object, handle: object) => Layer
  return new SameLayer(
    path,
    { sensitive: router.caseSensitive, strict: router.strict, end: true },
    layer.handle,
  )
}

/** A pattern as text. */
export const textOf = (path: unknown) => (typeof path === 'string' ? path : `/(${path})`)

/** Every function in a router, in the order of mounting, with the route that it is part of, or ''. */
export function* handlesOf({ stack }: Router): Generator<[handle: object, place: string]> {
  for (const { route, handle } of stack) {
    if (route) {
      for (const layer of route.stack) yield [layer.handle, `${layer.method ?? 'all'} ${textOf(route.path)}`]
    } else if (isRouter(handle)) {
      yield* handlesOf(handle)
    } else {
      yield [handle, '']
    }
  }
}
