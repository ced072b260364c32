// The same small JSON app on each framework. `mount` adds the limiter, and `note` is told of each request that passes.
import { once } from 'node:events'
import { createServer } from 'node:http'

const host = '127.0.0.1'
const trustOneProxy = (_address, hop) => hop === 0

async function listen(listener) {
  const server = createServer(listener).listen(0, host)
  await once(server, 'listening')
  return server
}

const listenForFetch = async (fetch) => listen((await import('@hono/node-server')).getRequestListener(fetch))

const sending = (note) => (request, response) => {
  note(request.headers['x-user'], request.rateLimit)
  response.send({ ok: true })
}

export const frameworks = {
  async fastify(mount, patterns, note) {
    const { fastify } = await import('fastify')
    const app = fastify({ trustProxy: trustOneProxy })
    await mount(app)
    for (const pattern of patterns) app.get(pattern, sending(note))
    await app.listen({ host, port: 0 })
    return app.server
  },

  async express(mount, patterns, note) {
    const { default: express } = await import('express')
    const app = express().set('trust proxy', trustOneProxy)
    await mount(app)
    for (const pattern of patterns) app.get(pattern, sending(note))
    return listen(app)
  },

  /** On Express, its default platform. `mount` adds to the root module. */
  async nest(mount, patterns, note) {
    const { Controller, Get, Module, Req } = await import('@nestjs/common')
    const { NestFactory } = await import('@nestjs/core')
    class Things {
      get(request) {
        note(request.headers['x-user'], request.rateLimit)
        return { ok: true }
      }
    }
    Req()(Things.prototype, 'get', 0)
    Get(patterns)(Things.prototype, 'get', { value: Things.prototype.get })
    Controller()(Things)
    const metadata = { controllers: [Things], imports: [], providers: [] }
    await mount(metadata)
    class Root {}
    Module(metadata)(Root)
    const app = await NestFactory.create(Root, { logger: ['error', 'warn'] })
    app.set('trust proxy', trustOneProxy)
    return app.listen(0, host)
  },

  async hono(mount, patterns, note) {
    const app = new (await import('hono')).Hono()
    await mount(app)
    app.on('GET', patterns, (c) => {
      note(c.req.header('x-user'), c.get('rateLimit'))
      return c.json({ ok: true })
    })
    return listenForFetch(app.fetch)
  },

  async koa(mount, patterns, note) {
    const app = new (await import('koa')).default({ proxy: true, maxIpsCount: 1 })
    // wrk hangs up on its open requests.
    app.silent = true
    await mount(app)
    const router = new (await import('@koa/router')).default().get(patterns, (ctx) => {
      note(ctx.headers['x-user'], ctx.state.rateLimit)
      ctx.body = { ok: true }
    })
    return listen(app.use(router.routes()).callback())
  },

  /** Here and for `fetch`, `mount` takes the handler, and returns it limited. */
  async node(mount, _patterns, note) {
    function handler(request, response) {
      note(request.headers['x-user'], request.rateLimit)
      response.setHeader('content-type', 'application/json').end(JSON.stringify({ ok: true }))
    }
    return listen(await mount(handler))
  },

  async fetch(mount, _patterns, note) {
    function handler(request) {
      note(request.headers.get('x-user'), request.rateLimit)
      return Response.json({ ok: true })
    }
    return listenForFetch(await mount(handler))
  },
}
