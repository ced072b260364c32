// The app of `serve`, on each framework. Tests read `req.headers` and `req.rateLimit` on all of them.
import { Readable } from 'node:stream'
import { getRequestListener } from '@hono/node-server'
import Router from '@koa/router'
import express5 from 'express'
import express4 from 'express4'
import Fastify from 'fastify'
import { Hono as Hono5 } from 'hono'
import { Hono as Hono4 } from 'hono4'
import Koa from 'koa'
import { onTestFinished, vi } from 'vitest'
import expressRateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'
import fetchRateLimit from '../../src/fetch.js'
import honoRateLimit from '../../src/hono.js'
import koaRateLimit from '../../src/koa.js'
import nodeRateLimit from '../../src/node.js'

// An app has one version of Hono, and this process has two.
vi.mock('hono/route', async (original) => {
  const [four, five] = [await import('hono4/route'), await original()]
  return { matchedRoutes: (c) => (c.isHono5 ? five : four).matchedRoutes(c) }
})

export const expresses = { 'Express 4': express4, 'Express 5': express5 }

/** Serves a function from `Request` to `Response`, and leaves the global classes as they are. */
export const listenerOf = (fetch) => getRequestListener(fetch, { overrideGlobalObjects: false })

function buildExpress({ framework, trustProxy, stack, routes, limiters, errors, watch, handle }) {
  const app = expresses[framework]().set('trust proxy', trustProxy)
  app.use((_req, res, next) => watch(res, next))
  for (const options of stack) app.use(kept(expressRateLimit(options), limiters))
  for (const route of routes) {
    const [method, path] = route.split(' ')
    const pattern = framework === 'Express 5' ? path.replace(/\*$/, '*rest') : path
    app[method.toLowerCase()](pattern, (req, res, next) =>
      handle(route, req).then(
        ([status, body]) => (body.pipe ? body.pipe(res) : res.status(status).json(body)),
        next,
      ),
    )
  }
  return app.use((error, _req, res, _next) => {
    errors.push(error)
    res.status(500).end()
  })
}

async function buildFastify({ trustProxy, stack, routes, limiters, errors, watch, handle }) {
  const app = Fastify({ trustProxy })
  app.addHook('onRequest', (_request, reply, done) =>
    watch(reply.raw, done, (name, value) => reply.header(name, value)),
  )
  app.setErrorHandler((error, _request, reply) => {
    errors.push(error)
    reply.code(500).send()
  })
  // Each further limiter goes in a plugin inside the last, so that each has its own `limiter`.
  async function fill(scope, [options, ...further]) {
    await scope.register(fastifyRateLimit, options)
    limiters.push(scope.limiter)
    if (further.length > 0) return void (await scope.register((child) => fill(child, further)))
    for (const route of routes) {
      const [method, url] = route.split(' ')
      scope[method.toLowerCase()](url, async (request, reply) => {
        const [status, body] = await handle(route, request)
        return reply.code(status).send(body)
      })
    }
  }
  await fill(app, stack)
  return app
}

function buildKoa({ trustProxy, stack, routes, limiters, errors, watch, handle }) {
  const app = new Koa().on('error', () => {})
  app.use(async (ctx, next) => {
    Object.defineProperty(ctx, 'rateLimit', { get: () => ctx.state.rateLimit })
    await new Promise((resolve) => watch(ctx.res, resolve))
    await next().catch((error) => {
      errors.push(error)
      ctx.status = 500
    })
  })
  for (const options of stack) app.use(kept(koaRateLimit({ trustProxy, ...named(options) }), limiters))
  const router = new Router()
  for (const route of routes) {
    const [method, path] = route.split(' ')
    router[method.toLowerCase()](path.replace(/\*$/, '*rest'), async (ctx) => {
      ;[ctx.status, ctx.body] = await handle(route, ctx)
    })
  }
  return app.use(router.routes()).callback()
}

function buildHono({ framework, trustProxy, stack, routes, limiters, errors, watch, handle }) {
  const isHono5 = framework === 'Hono 5'
  const app = isHono5 ? new Hono5() : new Hono4()
  app.use(async (c, next) => {
    Object.assign(c, { isHono5, headers: c.env.incoming.headers })
    Object.defineProperty(c, 'rateLimit', { get: () => c.get('rateLimit') })
    await new Promise((resolve) => watch(c.env.outgoing, resolve, c.header))
    await next()
  })
  for (const options of stack) app.use(kept(honoRateLimit({ trustProxy, ...named(options) }), limiters))
  for (const route of routes) {
    const [method, path] = route.split(' ')
    app[method.toLowerCase()](path, async (c) => responseOf(await handle(route, c)))
  }
  app.onError((error, c) => {
    errors.push(error)
    return c.body(null, 500)
  })
  return listenerOf(app.fetch)
}

function buildNode({ trustProxy, stack, routes, limiters, errors, watch, handle }) {
  const middlewares = stack.map((options) => kept(nodeRateLimit({ trustProxy, ...named(options) }), limiters))
  async function respond(req, res) {
    await new Promise((resolve) => watch(res, resolve))
    for (const middleware of middlewares)
      await new Promise((resolve, reject) =>
        middleware(req, res, (error) => (error ? reject(error) : resolve())),
      )
    const route = routeFor(routes, req)
    const [status, body] = route ? await handle(route, req) : [404, {}]
    if (body.pipe) body.pipe(res)
    else res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  }
  return (req, res) =>
    respond(req, res).catch((error) => {
      errors.push(error)
      res.writeHead(500).end()
    })
}

function buildFetch({ stack, routes, limiters, errors, watch, handle }) {
  const ip = (request, address) => request.headers.get('x-forwarded-for') ?? address
  const wrappers = stack.map((options) =>
    kept(fetchRateLimit({ ...named(options), identify: { ip, ...options.identify } }), limiters),
  )
  const limited = wrappers.reduceRight(
    (handler, wrap) => wrap(handler),
    async (request) => {
      const route = routeFor(routes, request)
      return responseOf(route ? await handle(route, request) : [404, {}])
    },
  )
  return listenerOf(async (request, { incoming, outgoing }) => {
    Object.assign(request.headers, incoming.headers)
    const address = incoming.socket.remoteAddress
    await new Promise((resolve) => watch(outgoing, resolve))
    return limited(request, address).catch((error) => {
      errors.push(error)
      return new Response(null, { status: 500 })
    })
  })
}

/** On demand, since Nest is slow to load. */
const buildNest = async (shape) => (await import('./nest.js')).buildNest(shape)

/** Closes its limiter when the test ends. */
export function closing(middleware) {
  onTestFinished(() => middleware.limiter.close())
  return middleware
}

function kept(middleware, limiters) {
  limiters.push(middleware.limiter)
  return closing(middleware)
}

/** On Redis, these adapters ask for the name of the top-level rule. */
const named = (options) =>
  options.redis && options.limit ? { name: `up to ${options.limit}`, ...options } : options

function responseOf([status, body]) {
  if (body.pipe) return new Response(Readable.toWeb(body))
  return status === 204 || status === 304 ? new Response(null, { status }) : Response.json(body, { status })
}

/** The router of an app that has no framework. */
function routeFor(routes, { method, url }) {
  const target = `${method === 'HEAD' ? 'GET' : method} ${URL.parse(url, 'http://host')?.pathname}`
  const shapeOf = (route) => route.replace('ALL', '\\w+').replace(/:\w+/g, '[^/]+').replace(/\*$/, '.+')
  const lenient = target.replace(/(?<=\w)\/$/, '').replace(/%6c/, 'l')
  return routes.find((route) => new RegExp(`^${shapeOf(route)}$`, 'i').test(lenient))
}

export const builders = {
  'Fastify 5': buildFastify,
  'Express 4': buildExpress,
  'Express 5': buildExpress,
  'Hono 4': buildHono,
  'Hono 5': buildHono,
  Koa: buildKoa,
  'Nest on Express': buildNest,
  'Nest on Fastify': buildNest,
  node: buildNode,
  fetch: buildFetch,
}
