import Fastify from 'fastify'
import { describe, expect, onTestFinished, test } from 'vitest'
import expressRateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'
import { expresses, listen, onExpressOrFastify, recordingLogger, serve } from '../support/apps.js'
import { closing } from '../support/frameworks.js'

const routesOf = (keys) => Object.fromEntries(keys.map((key) => [key, false]))
const keysIn = (warnings) =>
  warnings.map((warning) => /the key '(.*)' of `routes`/.exec(warning)?.[1] ?? warning)
const ok = (_req, res) => res.send('ok')

describe.each([...onExpressOrFastify, 'Koa'])('%s', (framework) => {
  const routes = ['GET /', 'GET /users/:id', 'GET /teams/mine', 'POST /login', 'GET /admin', 'GET /api/*']

  test('a key of routes that matches no route is warned of, once, also in a later policy', async () => {
    const served = [
      '/',
      'GET /users/:name',
      '/users/7',
      '/users/*',
      'POST /log*',
      '/api/orders/:id',
      'report.export',
    ]
    const unserved = ['GET /login', '/signin', '/users', '/users/:id/posts', '/teams/:id', '/admin/*']
    const app = await serve(framework, { routes: routesOf([...served, ...unserved]) }, { routes })
    await app.statuses(2)
    expect(keysIn(app.warnings)).toEqual(unserved)
    app.limiter.setPolicy({ rules: {}, routes: routesOf(['/signin', '/typo']) })
    await app.statuses(2)
    expect(keysIn(app.warnings)).toEqual([...unserved, '/typo'])
  })
})

test.each(Object.entries(expresses))(
  '%s sees mount paths, and what middleware and sub-apps serve',
  async (_, express) => {
    const { logger, warnings } = recordingLogger()
    const served = [
      'GET /t/:org/users/:id',
      '/T/acme/users',
      'POST /graphql',
      '/static/*',
      '/admin/a/b',
      'report.export',
    ]
    const unserved = ['/users/:id', '/t/:org/user']
    const middleware = closing(expressRateLimit({ logger, routes: routesOf([...served, ...unserved]) }))
    const app = express()
      .use(middleware)
      .use('/graphql', ok)
      .use('/static', express.static('docs'))
      .use('/admin', express())
    app.use('/t/:tenant', (_req, _res, next) => next(), express.Router().get(['/users', '/users/:id'], ok))
    await (await listen(app)).send()
    expect(keysIn(warnings)).toEqual(unserved)
  },
)

test('Fastify warns when it is ready, and sees prefixes and routes declared before the plugin', async () => {
  const { logger, warnings } = recordingLogger()
  const app = Fastify().get('/early/:id', ok).options('*', ok)
  onTestFinished(() => app.close())
  const served = ['GET /early/*', 'GET /v1', 'GET /v1/', 'GET /v1/a', 'POST /v1/a', 'OPTIONS /any']
  app.register(fastifyRateLimit, { logger, routes: routesOf([...served, 'GET /a', 'GET /V1/a']) })
  app.register(
    async (v1) =>
      v1
        .get('/', ok)
        .get('/a', { constraints: { version: '1.0.0' } }, ok)
        .post('/a', ok),
    { prefix: '/v1' },
  )
  await app.ready()
  expect(keysIn(warnings)).toEqual(['GET /a', 'GET /V1/a'])
})
