import Router from '@koa/router'
import Koa from 'koa'
import { expect, test, vi } from 'vitest'
import rateLimit from '../../src/koa.js'
import { listen, recordingLogger } from '../support/apps.js'
import { closing } from '../support/frameworks.js'

const limit = (options) => closing(rateLimit({ window: '1h', logger: recordingLogger().logger, ...options }))

const quietApp = () => new Koa().on('error', () => {})
const answer = (ctx) => void Object.assign(ctx, { body: ctx.state.rateLimit.subject })

test.each(['app', 'router', 'route'])(
  'the endpoint has every prefix, for a limiter on the %s',
  async (place) => {
    const on = (here) => (here === place ? limit({ limit: 9 }) : (_ctx, next) => next())
    const users = new Router().use(on('router')).get('/:id', on('route'), answer)
    const api = new Router().use('/api/users', users.routes())
    const client = await listen(quietApp().use(on('app')).use(api.routes()).callback())
    expect((await client.send('GET /api/users/7/')).body.endpoint).toBe('GET /api/users/:id')
  },
)

test('app.proxy does not let a client choose its address', async () => {
  const client = await listen(
    new Koa({ proxy: true })
      .use(limit({ limit: 9 }))
      .use(answer)
      .callback(),
  )
  expect((await client.send('GET /', { 'x-forwarded-for': '1.1.1.1' })).body.ip).toBe('127.0.0.1')
})

test("the headers outlive Koa's own error handler, and a thrown 401 is a failure", async () => {
  const onLimit = () => Promise.reject(new Error('slow down'))
  const app = quietApp().use(limit({ limit: 1, count: 'failures', onLimit }))
  const client = await listen(app.use((ctx) => ctx.throw(401)).callback())
  expect(await client.send()).toMatchObject({ status: 401, headers: { 'x-ratelimit-remaining': '0' } })
  expect(await client.send()).toMatchObject({
    status: 429,
    headers: { 'retry-after': '3600', 'cache-control': 'no-store' },
  })
})

test("an error that the app throws many times carries no other request's headers", async () => {
  const error = Object.assign(new Error('no'), { status: 400, headers: { 'x-own': 'yes' } })
  const fail = () => Promise.reject(error)
  const skip = (ctx) => ctx.path === '/skipped'
  const app = quietApp().use(limit({ limit: 1, by: (ctx) => ctx.path, skip, onLimit: fail }))
  const client = await listen(app.use(fail).callback())
  await client.send('GET /a')
  expect((await client.send('GET /a')).headers).toMatchObject({ 'x-own': 'yes', 'retry-after': '3600' })
  expect((await client.send('GET /b')).headers['retry-after']).toBeUndefined()
  expect((await client.send('GET /skipped')).headers['x-ratelimit-remaining']).toBeUndefined()
  expect(error.headers).toEqual({ 'x-own': 'yes' })
})

test('earlier middleware goes on after a refusal', async () => {
  const app = quietApp().use((ctx, next) => next().then(() => ctx.set('x-seen', String(ctx.status))))
  const client = await listen(app.use(limit({ limit: 0 })).callback())
  expect((await client.send()).headers['x-seen']).toBe('429')
})

test.each(['/users/7', '/users/%37'])(
  'the route of %s is searched for once, and no further',
  async (path) => {
    const router = new Router().get('/users/:id', answer)
    const routerOfLater = vi.fn()
    const app = quietApp()
      .use(limit({ limit: 9, routes: { '/users/7': { limit: 2 } } }))
      .use((ctx) => answer(ctx))
      .use(router.routes())
      .use(Object.defineProperty(() => {}, 'router', { get: routerOfLater }))
    const client = await listen(app.callback())
    await client.send()
    routerOfLater.mockClear()
    const match = vi.spyOn(router, 'match')
    expect((await client.send(`GET ${path}`)).headers['x-ratelimit-limit']).toBe('2')
    expect([match.mock.calls.length, routerOfLater.mock.calls.length]).toEqual([1, 0])
  },
)
