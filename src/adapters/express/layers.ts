// Express tells a middleware neither the route that will serve a request nor where it is mounted, so both
// are read from the router's own layers. This file holds what differs in them from version to version.

import { patternText } from '../../http/endpoint.js'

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
  readonly settings: object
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
  /** Since Express 5.3. */
  readonly rawPath?: unknown
  /** Only in Express 5. `slash` means that it is mounted at the root. */
  readonly slash?: boolean
  readonly matchers?: readonly { readonly name: string }[]
  /** Only in Express 4. */
  readonly regexp?: RegExp
  /** Before Express 5.3 it returns true, and keeps the match on the layer. */
  match(path: string): Match | boolean
}

/** Express 4 puts this in the expression that it makes of a mount path, and not in one of the user's. */
export const MOUNT_END = '(?=\\/|$)'
/** What it makes of `/:name`, with the slash inside or before it. */
const EXPRESS_4_PARAMETER = /\(\?:(\\\/)?\(\[\^\\?\/\]\+\?\)\)/g

// Tracing, such as OpenTelemetry's, replaces each handle with a wrapper that forwards its properties. So a handle
// is known by those, and never compared itself.
export const limiterIn = (handle: object) => (handle as { limiter?: object }).limiter
export const isSameApp = (handle: object, app: App) => isApp(handle) && handle.settings === app.settings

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

/** The paths that `use` was given, with '' for the root. Undefined on Express 5.0 to 5.2, which do not keep them. */
export function mountPathsOf({ rawPath, regexp, slash }: Layer): string[] | undefined {
  if (rawPath !== undefined) return [rawPath].flat().map((path) => patternText(path).replace(/\/$/, ''))
  if (!regexp) return slash ? [''] : undefined
  if (!regexp.source.includes(MOUNT_END)) return [patternText(regexp)]
  return regexp.source.split('|^').map((source) =>
    source
      .replace(/^\^/, '')
      .replace(`\\/?${MOUNT_END}`, '')
      .replace(EXPRESS_4_PARAMETER, '$1:name')
      .replace(/\\(\W)/g, '$1'),
  )
}

export function isAloneAtItsPath({ parent, mountpath }: App): boolean {
  const mounts = parent ? routerOf(parent).stack.filter(mountsApp) : []
  return mounts.filter((layer) => matchOf(Object.create(layer), String(mountpath))).length === 1
}
