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
const routersOf = (ctx: Context) =>
  ([...ctx.app.middleware, ctx] as { router?: Router }[]).flatMap(({ router }) => router ?? [])

/** The pattern of the first route that matches. Undefined if there is none, or its router cannot be seen. */
export function patternOf(ctx: Context, method: string, path: string): string | undefined {
  for (const router of routersOf(ctx)) {
    const route = router.match(path, method).pathAndMethod.find(({ methods }) => methods.length > 0)
    if (route) return patternText(route.path)
  }
  return undefined
}

/** The routes of the routers that can be seen. */
export function servedBy(ctx: Context): Served[] {
  const layers = routersOf(ctx).flatMap(({ stack }) => stack)
  return layers.flatMap((layer) => layer.methods.map((method): Served => [method, patternText(layer.path)]))
}
