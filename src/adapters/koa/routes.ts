import type { Context } from 'koa'

// Koa has no routes of its own. @koa/router and koa-router name a request's route only once they dispatch it,
// so they are asked ahead of that.

interface Layer {
  readonly path: string | RegExp
  /** Empty for middleware. */
  readonly methods: readonly string[]
}

interface Router {
  match(path: string, method: string): { pathAndMethod: readonly Layer[] }
}

/** The pattern of the first route that matches. Undefined if there is none, or its router cannot be seen. */
export function patternOf(ctx: Context, method: string, path: string): string | undefined {
  // Each router's middleware names its router, and so does the context of a request that is inside one.
  for (const { router } of [...ctx.app.middleware, ctx] as { router?: Router }[]) {
    const route = router?.match(path, method).pathAndMethod.find(({ methods }) => methods.length > 0)
    if (route) return typeof route.path === 'string' ? route.path : `/(${route.path})`
  }
  return undefined
}
