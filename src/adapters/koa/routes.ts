import type { Context } from 'koa'
import { patternText } from '../../http/endpoint.js'
import type { Served } from '../../http/unserved-keys.js'

// Koa has no routes of its own. @koa/router and koa-router name a request's route only once they dispatch it,
// so the route is looked up here, before that.

interface Layer {
  readonly path: string | RegExp
  /** Empty for middleware. */
  readonly methods: readonly string[]
}

interface Router {
  readonly stack: readonly Layer[]
  match(path: string, method: string): { pathAndMethod: readonly Layer[] }
}

/** Each router's middleware names its router, and so does the context of a request that is inside one. */
const routerOf = (holder: object) => (holder as { router?: Router }).router

/** The pattern of the first route that matches. Undefined if there is none, or its router cannot be seen. */
export function patternOf(ctx: Context, method: string, path: string): string | undefined {
  for (const middleware of ctx.app.middleware) {
    const pattern = patternIn(routerOf(middleware), method, path)
    if (pattern !== undefined) return pattern
  }
  return patternIn(routerOf(ctx), method, path)
}

function patternIn(router: Router | undefined, method: string, path: string): string | undefined {
  const route = router?.match(path, method).pathAndMethod.find(({ methods }) => methods.length > 0)
  return route && patternText(route.path)
}

/** The routes of the routers that can be seen. */
export function servedBy(ctx: Context): Served[] {
  const layers = [...ctx.app.middleware, ctx].flatMap((holder) => routerOf(holder)?.stack ?? [])
  return layers.flatMap((layer) => layer.methods.map((method): Served => [method, patternText(layer.path)]))
}
