// Serves a limited route with the adapter that ADAPTER names, loaded as FORM says.
import { createServer } from 'node:http'
import { createRequire } from 'node:module'

const { ADAPTER, FORM, REDIS_URL } = process.env
const load = FORM === 'require' ? createRequire(import.meta.url) : (name) => import(name)
const { default: rateLimit, RateLimitModule } = await load(`headgate/${ADAPTER}`)
console.log('the adapter is loaded')
const options = { redis: REDIS_URL, name: 'api', limit: 2, window: '1m' }
const listenerOf = async (fetch) => (await load('@hono/node-server')).getRequestListener(fetch)

const listeners = {
  node() {
    const limit = rateLimit(options)
    return (req, res) => limit(req, res, () => res.end(JSON.stringify(req.rateLimit)))
  },
  fetch() {
    // With a slot, the body is watched, which must not cost the response its headers.
    const rules = {
      slots: { by: 'global', limit: 9, window: '1m', algorithm: 'concurrency', scope: 'local' },
    }
    const ip = (_request, { incoming }) => incoming.socket.remoteAddress
    const limited = rateLimit({ ...options, rules, identify: { ip } })
    return listenerOf(limited((request) => Response.json(request.rateLimit)))
  },
  async hono() {
    const { Hono } = await load('hono')
    return listenerOf(new Hono().use(rateLimit(options)).get('/', (c) => c.json(c.get('rateLimit'))).fetch)
  },
  async nest() {
    const { Controller, Get, Module, Req } = await load('@nestjs/common')
    const { NestFactory } = await load('@nestjs/core')
    class Home {
      get(req) {
        return req.rateLimit
      }
    }
    Req()(Home.prototype, 'get', 0)
    Get()(Home.prototype, 'get', { value: Home.prototype.get })
    Controller()(Home)
    class App {}
    Module({ imports: [RateLimitModule.forRoot(options)], controllers: [Home] })(App)
    const app = await NestFactory.create(App, { logger: ['error', 'warn'] })
    return (await app.init()).getHttpAdapter().getInstance()
  },
  async koa() {
    const Koa = (await import('koa')).default
    const answer = (ctx) => Object.assign(ctx, { body: ctx.state.rateLimit })
    return new Koa().use(rateLimit(options)).use(answer).callback()
  },
}

const server = createServer(await listeners[ADAPTER]())
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`))
