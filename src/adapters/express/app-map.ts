import type { IncomingMessage } from 'node:http'
import { patternText } from '../../http/endpoint.js'
import type { Served } from '../../http/unserved-keys.js'
import {
  type App,
  isApp,
  isRouter,
  isSameApp,
  type Layer,
  limiterIn,
  mountPathsOf,
  mountsApp,
  type Route,
  type Router,
  routerOf,
} from './layers.js'

/** A function in an app. */
export interface Mounted {
  readonly layer: Layer
  /** The `use` calls that lead to it, outermost first. Outside a route, the last is its own. */
  readonly mounts: readonly Layer[]
  readonly route?: Route
}

/** Every function in a router and in what can be seen inside it, in the order of mounting. */
export function* mountedIn({ stack }: Router, outer: readonly Layer[] = []): Generator<Mounted> {
  for (const layer of stack) {
    const { route, handle } = layer
    if (route) {
      for (const inner of route.stack) yield { layer: inner, mounts: outer, route }
    } else {
      const mounts = [...outer, layer]
      if (isRouter(handle)) yield* mountedIn(handle, mounts)
      else yield { layer, mounts }
      if (isApp(handle) && routerOf(handle)) yield* mountedIn(routerOf(handle), mounts)
    }
  }
}

/** The app and those that it is mounted in, outermost first. */
export function chainOf(app: App, req: IncomingMessage): App[] {
  if (app.parent) return [...chainOf(app.parent, req), app]
  // An app that a Router mounts has no `parent`, but the server knows the outermost.
  const listeners = req.socket?.server?.listeners('request') ?? []
  const holdsApp = (outer: App) =>
    [...mountedIn(routerOf(outer))].some(({ layer }) => isSameApp(layer.handle, app))
  return [...(listeners as object[]).filter(isApp).filter(holdsApp), app]
}

/** What an app serves, as far as can be seen. A mount path that Express has not kept stands for any. */
export function servedBy(app: App): Served[] {
  const all = [...mountedIn(routerOf(app))].filter(({ layer }) => !limiterIn(layer.handle))
  const routes = all.flatMap(({ layer, mounts, route }) =>
    [route?.path ?? []].flat(Number.POSITIVE_INFINITY).flatMap((path) =>
      prefixesOf(mounts).map((prefix): Served => {
        const pattern = path === '/' ? prefix || '/' : prefix + patternText(path)
        return [layer.method?.toUpperCase() ?? '', pattern]
      }),
    ),
  )
  // Middleware with no route under its path must answer by itself. At the root, only some kinds are known to.
  const middleware = all.flatMap(({ layer, mounts, route }) => {
    if (route) return []
    const answers = mountsApp(layer) || layer.name === 'serveStatic'
    const hasNoRoute = (prefix: string) =>
      !routes.some(([, pattern]) => `${pattern}/`.startsWith(`${prefix}/`))
    return prefixesOf(mounts).filter((prefix) => answers || (prefix !== '' && hasNoRoute(prefix)))
  })
  return [
    ...routes,
    ...middleware.flatMap((prefix): Served[] => [
      ['', prefix || '/'],
      ['', `${prefix}/*`],
    ]),
  ]
}

function prefixesOf(mounts: readonly Layer[]): string[] {
  return mounts.reduce(
    (prefixes, layer) =>
      prefixes.flatMap((prefix) => (mountPathsOf(layer) ?? ['/(any)']).map((path) => prefix + path)),
    [''],
  )
}
