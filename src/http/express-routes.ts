import { AppRoute } from './endpoint.js'

// Express tells a middleware neither the route that will serve a request nor where it is mounted, so both
// are read from the router's own layers, which have the same shape in versions 4 and 5.

export interface Route {
  readonly path: unknown
  readonly methods: Readonly<Record<string, boolean | undefined>>
  readonly stack: readonly Layer[]
}

interface Layer {
  readonly name: string
  readonly handle: { readonly stack?: readonly Layer[]; readonly set?: unknown }
  readonly route?: Route
  readonly method?: string
  readonly path?: string
  readonly params?: Readonly<Record<string, string | string[] | undefined>>
  match(path: string): boolean
}

export interface App {
  readonly parent?: App
  readonly _router?: { readonly stack: readonly Layer[] }
  readonly router: { readonly stack: readonly Layer[] }
  enabled(setting: string): boolean
}

/** A layer that can lead to a route. */
interface Step {
  /** Inherits from the layer, so that matching leaves the real one as it is. */
  readonly probe: Layer
  /** The start of every path that it matches, in lower case: far cheaper to test than the layer. */
  readonly start: string
  /** Its patterns, by the spelling or the parameters that matched. */
  readonly patterns: Map<string, string>
}

const MAX_SPELLINGS = 32
const steps = new WeakMap<readonly Layer[], { length: number; steps: Step[] }>()
const known = new Map<string, Map<string | undefined, AppRoute>>()

// Express 4 throws on `router`.
const stackOf = (app: App) => (app._router ?? app.router).stack
const isApp = ({ name, handle }: Layer) => name === 'mounted_app' || typeof handle.set === 'function'

/** The app and those that it is mounted in, outermost first. */
export function chainOf(app: App): App[] {
  return app.parent ? [...chainOf(app.parent), app] : [app]
}

/** The first route that matches, or `only` that one. A sub-app that is not in `apps` is one endpoint. */
export function routeOf(
  apps: readonly App[],
  method: string,
  path: string,
  only: Route | undefined,
): AppRoute {
  let fallback: string | undefined

  function search(stack: readonly Layer[], rest: string, prefix: string, depth: number): string | undefined {
    const lower = rest.toLowerCase()
    for (const step of stepsOf(stack)) {
      if (!lower.startsWith(step.start)) continue
      const { route, handle } = step.probe
      if (route && (only ? route !== only : !serves(route, method))) continue
      if (!matches(step.probe, rest)) continue
      if (route) return route.path === '/' && prefix ? prefix : prefix + textOf(route.path)

      const inside = rest.slice(step.probe.path!.length)
      const mount = prefix + mountPattern(step)
      const inner = handle.stack ?? (apps[depth + 1] && stackOf(apps[depth + 1]!))
      const found =
        inner &&
        search(inner, inside.startsWith('/') ? inside : `/${inside}`, mount, depth + (handle.stack ? 0 : 1))
      if (found) return found
      if (inner || only) continue
      // One that is mounted at the root matches every path, and passes on those that it does not serve.
      if (mount) return `${mount}/*`
      fallback = '/*'
    }
    return undefined
  }

  const pattern = search(stackOf(apps[0]!), path, '', 0) ?? (only ? textOf(only.path) : fallback)
  const byPattern = known.get(method) ?? new Map<string | undefined, AppRoute>()
  if (!byPattern.has(pattern)) known.set(method, byPattern.set(pattern, new AppRoute(method, pattern)))
  return byPattern.get(pattern)!
}

/** Every function in the app, in the order of mounting, with the route that it is part of, or ''. */
export function* mountsOf(app: App, stack = stackOf(app)): Generator<[handle: unknown, place: string]> {
  for (const { route, handle } of stack) {
    if (route)
      for (const layer of route.stack) yield [layer.handle, `${layer.method ?? 'all'} ${textOf(route.path)}`]
    else if (handle.stack) yield* mountsOf(app, handle.stack)
    else yield [handle, '']
  }
}

function stepsOf(stack: readonly Layer[]): Step[] {
  let cached = steps.get(stack)
  if (cached?.length !== stack.length) {
    const leading = stack.filter((layer) => layer.route || layer.handle.stack || isApp(layer))
    cached = {
      length: stack.length,
      steps: leading.map((layer) => ({
        probe: Object.create(layer),
        start:
          typeof layer.route?.path === 'string'
            ? /^(?:\/[\w-]+(?=\/|$))*/.exec(layer.route.path)![0].toLowerCase()
            : '',
        patterns: new Map(),
      })),
    }
    steps.set(stack, cached)
  }
  return cached.steps
}

function serves({ methods }: Route, method: string): boolean {
  return Boolean(methods._all || methods[method.toLowerCase()])
}

function matches(layer: Layer, path: string): boolean {
  try {
    return layer.match(path)
  } catch {
    // A parameter that cannot be decoded: Express answers 400.
    return false
  }
}

function textOf(path: unknown): string {
  if (typeof path === 'string') return path
  return Array.isArray(path) ? `/(${path.join('|')})` : `/(${path})`
}

/**
 * The pattern that a Router is mounted at, just after it has matched. Express keeps only a matcher, and the
 * matched text has the client's spelling and values, so each segment is changed in turn to see what it is.
 */
function mountPattern({ probe, patterns }: Step): string {
  const matched = probe.path!.replace(/\/$/, '')
  const params = probe.params ?? {}
  const names = Object.keys(params).filter((name) => params[name] !== undefined)
  const key = names.length > 0 ? names.join() : matched.toLowerCase()
  let pattern = patterns.get(key)
  if (pattern !== undefined) return pattern
  if (patterns.size >= MAX_SPELLINGS) return '/(other)'

  const segments = matched.split('/')
  const owners = segments.map((segment, i) =>
    names.filter((name) => {
      const changed = [
        `${segment}0`,
        `${segment}a`,
        `0${segment}`,
        `a${segment}`,
        segment.replace(/\d/g, (d) => `${(+d + 1) % 10}`),
      ]
      return changed.some(
        (text) =>
          matches(probe, segments.with(i, text).join('/')) &&
          String(probe.params?.[name]) !== String(params[name]),
      )
    }),
  )
  const placed = new Set(owners.flat())
  const parts = segments.map((segment, i) => {
    // A parameter with a strict constraint accepts none of the changes, and is known by its value.
    const own = [...owners[i]!, ...names.filter((name) => !placed.has(name) && params[name] === segment)]
    return own.length > 0 ? own.map((name) => `:${name}`).join('') : segment.toLowerCase()
  })
  pattern = parts.filter((part, i) => !part.startsWith(':') || part !== parts[i - 1]).join('/')
  patterns.set(key, pattern)
  return pattern
}
