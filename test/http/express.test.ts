import { describe, expect, test } from 'vitest'
import rateLimit from '../../src/express.js'
import { expresses, hourly, listen, recordingLogger, remaining, useStores } from '../support/apps.js'
import { closing } from '../support/frameworks.js'

const storeOptions = useStores()
const answer = (req, res) => res.json({ endpoint: req.rateLimit?.subject.endpoint })

const limit = (options) => closing(rateLimit({ logger: recordingLogger().logger, ...options }))

describe.each(Object.entries(expresses))('%s', (name, express) => {
  const wildcard = name === 'Express 4' ? '*' : '*rest'
  const perEndpoint = (rest = {}) => limit(hourly(99, { by: 'endpoint', ...rest }))
  const endpointOf = async (client, target) => (await client.send(target)).body.endpoint

  test('a request gains `rateLimit`, and is otherwise as it was', async () => {
    const app = express()
    const look = (req) => ({
      keys: Reflect.ownKeys(req).map(String),
      isOfApp: Object.getPrototypeOf(req) === app.request,
    })
    let before
    app.use((req, _res, next) => {
      before = look(req)
      next()
    })
    app.use(limit(hourly(5)))
    app.use((req, res) => res.json(look(req)))
    const { body } = await (await listen(app)).send('GET /')
    expect(body.keys).toContain('rateLimit')
    expect({ ...body, keys: body.keys.filter((key) => key !== 'rateLimit') }).toEqual(before)
  })

  describe('the endpoint', () => {
    const tenants = (middleware, place) => {
      const users = express.Router()
      const tenant = express.Router()
      const app = express()
      if (place === 'app') app.use(middleware)
      if (place === 'mount path') app.use('/t/:tenant', middleware)
      if (place === 'router') users.use(middleware)
      users.get(['/:id', '/'], place === 'route' ? [middleware, answer] : answer)
      return app.use('/t/:tenant', tenant.use('/users', users))
    }

    test.each(['app', 'mount path', 'router', 'route'])(
      'holds the patterns of mount paths, not their values, for a limiter on the %s',
      async (place) => {
        const client = await listen(tenants(perEndpoint(), place))
        for (const target of ['GET /t/acme/users/1', 'GET /T/users/USERS/2/', 'GET /t/a%2Fb/users/3?x']) {
          expect(await endpointOf(client, target)).toBe('GET /t/:tenant/users/:id')
        }
        expect(await endpointOf(client, 'GET /t/acme/users')).toBe('GET /t/:tenant/users')
      },
    )

    test.each(['app', 'mount path', 'router', 'route'])(
      'routes entries name the whole path, for a limiter on the %s',
      async (place) => {
        const routes = { 'GET /t/:tenant/users/:id': { limit: 1 } }
        const client = await listen(tenants(limit(hourly(9, { routes })), place))
        const targets = ['GET /t/a/users/1', 'GET /T/b/users/2/', 'GET /t/a/users']
        expect(await client.statuses(targets)).toEqual([200, 429, 200])
      },
    )

    test('is the first route that matches path and method', async () => {
      const app = express().use(perEndpoint())
      app.post('/a/:posted', answer).use('/a', express.Router().get('/other', answer))
      app.get('/a/:first', answer).get('/a/b', answer)
      expect(await endpointOf(await listen(app), 'GET /a/b')).toBe('GET /a/:first')
    })

    test('does not come from a route that passed the request on', async () => {
      const app = express().all(`/${wildcard}`, (_req, _res, next) => next())
      app.use(perEndpoint()).get('/a', answer)
      expect(await endpointOf(await listen(app), 'GET /a')).toBe('GET /a')
    })

    test('is not a catch-all that may pass requests on, unless no narrower route follows', async () => {
      const passOn = (_req, _res, next) => next()
      const app = express()
        .use(perEndpoint())
        .all(`/api/${wildcard}`, passOn)
        .use('/api', express.Router().get('/a/:id', answer))
      const client = await listen(app.get(`/${wildcard}`, answer))
      expect(await endpointOf(client, 'GET /api/a/1')).toBe('GET /api/a/:id')
      expect(await endpointOf(client, 'GET /api/other')).toBe(`GET /api/${wildcard}`)
    })

    test('tells apart the mounts of one Router', async () => {
      const router = express.Router().get('/items', answer)
      const client = await listen(express().use(perEndpoint()).use('/v1', router).use(['/v2', '/v3'], router))
      const endpoints = []
      for (const version of ['v1', 'v2', 'V2'])
        endpoints.push(await endpointOf(client, `GET /${version}/items`))
      expect(endpoints).toEqual(['GET /v1/items', 'GET /v2/items', 'GET /v2/items'])
    })

    test("has the app's spelling of a mount path, and tells apart a list of them", async () => {
      const router = express.Router().get('/', answer)
      const client = await listen(express().use(perEndpoint()).use(['/myUsers/:id', '/orgs/:id'], router))
      expect(await endpointOf(client, 'GET /MYUSERS/orgs')).toBe('GET /myUsers/:id')
      expect(await endpointOf(client, 'GET /orgs/1')).toBe('GET /orgs/:id')
    })

    test('is known for a route that has only HEAD', async () => {
      const app = express().use(limit(hourly(1, { by: 'endpoint' })))
      expect(await (await listen(app.head('/a', answer))).statuses(['GET /nope', 'HEAD /a'])).toEqual([
        404, 200,
      ])
    })

    test('is one for all paths of a regular expression, as a route or a mount', async () => {
      const app = express().use(limit(hourly(1, { by: 'endpoint' })))
      app.get(/^\/img\/\d+$/, answer).use(/^\/v\d+/, express.Router().get('/a', answer))
      const targets = ['GET /img/1', 'GET /img/2', 'GET /v1/a', 'GET /v2/a']
      expect(await (await listen(app)).statuses(targets)).toEqual([200, 429, 200, 429])
    })

    test('knows a route that was added after the first request', async () => {
      const router = express.Router()
      const client = await listen(express().use(perEndpoint()).use('/api', router))
      await client.send('GET /api/late')
      router.get('/late', answer)
      expect(await endpointOf(client, 'GET /api/late')).toBe('GET /api/late')
    })

    test('follows a URL that earlier middleware rewrote', async () => {
      const app = express().use((req, _res, next) => {
        req.url = req.url.replace('/old', '/new')
        next()
      })
      app.use(perEndpoint({ routes: { '/new': { limit: 1 } } })).get('/new', answer)
      expect(await (await listen(app)).statuses(['GET /old', 'GET /new'])).toEqual([200, 429])
    })
  })

  describe('a mounted sub-app', () => {
    const admin = () => express().get('/a', answer).get('/b/:id', answer)

    test('is one endpoint, apart from unknown paths', async () => {
      const app = express().use(limit(hourly(1, { by: 'endpoint' })))
      const client = await listen(app.use('/admin', admin()))
      expect(await client.statuses(['GET /admin/a', 'GET /admin/b/1', 'GET /nope'])).toEqual([200, 429, 404])
    })

    test('has an endpoint for each path that routes names', async () => {
      const routes = { 'GET /admin/b/:id': { cost: 1 } }
      const app = express().use(limit(hourly(1, { by: 'endpoint', routes })))
      const client = await listen(app.use('/admin', admin()))
      expect(await client.statuses(['GET /admin/a', 'GET /admin/b/1', 'GET /ADMIN/b/2/'])).toEqual([
        200, 200, 429,
      ])
    })

    test("does not hide the parent's later routes", async () => {
      const app = express().use(perEndpoint()).use(admin()).get('/own/:id', answer)
      expect(await endpointOf(await listen(app), 'GET /own/1')).toBe('GET /own/:id')
    })

    test('shows its routes to a limiter of its own', async () => {
      const inner = express().use(perEndpoint()).get('/b/:id', answer)
      const client = await listen(express().use('/t/:tenant', inner))
      expect(await endpointOf(client, 'GET /t/acme/b/1')).toBe('GET /t/:tenant/b/:id')
    })

    test('shows them too when a Router mounts it', async () => {
      const inner = express().use(perEndpoint()).get('/b/:id', answer)
      const client = await listen(express().use('/api', express.Router().use('/inner', inner)))
      expect(await endpointOf(client, 'GET /api/inner/b/1')).toBe('GET /api/inner/b/:id')
    })
  })

  describe('a routes entry matches what the router matches', () => {
    const spellings = ['/api/login', '/API/login', '/api/LOGIN', '/api/login/', '/api//login', '/api/%6cogin']
    const apps = {
      'by default': (middleware, handler) => express().use(middleware).get('/api/login', handler),
      'with case-sensitive, strict routing': (middleware, handler) =>
        express()
          .enable('case sensitive routing')
          .enable('strict routing')
          .use(middleware)
          .get('/api/login', handler),
      'in a Router': (middleware, handler) =>
        express().use(middleware).use('/api', express.Router().get('/login', handler)),
      'in a lax Router of a strict app': (middleware, handler) =>
        express()
          .enable('case sensitive routing')
          .enable('strict routing')
          .use(middleware)
          .use('/api', express.Router().get('/login', handler)),
      'in a sub-app': (middleware, handler) =>
        express().use(middleware).use('/api', express().get('/login', handler)),
    }

    test.each(Object.keys(apps))('%s', async (kind) => {
      const middleware = limit(hourly(99, { routes: { 'GET /api/login': { limit: 50 } } }))
      const client = await listen(apps[kind](middleware, answer))
      for (const path of spellings) {
        const { status, headers } = await client.send(`GET ${path}`)
        expect([path, headers['x-ratelimit-limit']]).toEqual([path, status === 200 ? '50' : '99'])
      }
    })

    test('for paths that middleware serves', async () => {
      const app = express().use(
        limit(hourly(1, { routes: { '/static/*': false, 'POST /graphql': { limit: 2 } } })),
      )
      const client = await listen(app.use('/static', answer).use('/graphql', answer))
      expect(await client.statuses(['GET /static/a.css', 'GET /static/b/c.js'])).toEqual([200, 200])
      expect(await client.statuses(['POST /graphql', 'POST /GraphQL/', 'POST /graphql'])).toEqual([
        200, 200, 429,
      ])
    })

    test('behind a catch-all route that passes requests on', async () => {
      const app = express().use(limit(hourly(9, { routes: { 'POST /login': { limit: 1 } } })))
      app.all(`/${wildcard}`, (_req, _res, next) => next()).post('/login', answer)
      expect(await (await listen(app)).statuses(['POST /login', 'POST /LOGIN/'])).toEqual([200, 429])
    })

    test('so an exemption does not reach another route that takes the request first', async () => {
      const app = express().use(limit(hourly(1, { routes: { 'GET /users/:id': false } })))
      app.get('/users/export', answer).get('/users/:id', answer)
      const targets = ['GET /users/export', 'GET /users/export', 'GET /users/1']
      expect(await (await listen(app)).statuses(targets)).toEqual([200, 429, 200])
    })
  })

  describe.each(['in process', 'on Redis'])('unnamed limiters, %s', (store) => {
    test('are apart when separate, even if equal, and share when one is reused', async () => {
      const options = hourly(1, storeOptions(store))
      const reused = limit(options)
      const app = express().get('/a', limit(options), answer).get('/b', limit(options), answer)
      app.post('/a', limit(options), answer).get('/c', reused, answer).get('/d', reused, answer)
      const targets = ['GET /a', 'GET /b', 'POST /a', 'GET /c', 'GET /d', 'GET /a']
      expect(await (await listen(app)).statuses(targets)).toEqual([200, 200, 200, 200, 429, 429])
    })

    test('are apart in Routers and sub-apps that look alike', async () => {
      const options = hourly(1, storeOptions(store))
      const app = express()
      const mounts = { '/a': express.Router(), '/b': express.Router(), '/c': express(), '/d': express() }
      for (const [path, inner] of Object.entries(mounts))
        app.use(path, inner.use(limit(options)).get('/', answer))
      const targets = Object.keys(mounts).map((path) => `GET ${path}`)
      expect(await (await listen(app)).statuses([...targets, 'GET /d'])).toEqual([200, 200, 200, 200, 429])
    })

    test('are apart in sub-apps at the same path', async () => {
      const options = hourly(1, storeOptions(store))
      const app = express()
      for (const path of ['/a', '/b']) app.use('/api', express().use(limit(options)).get(path, answer))
      expect(await (await listen(app)).statuses(['GET /api/b', 'GET /api/b'])).toEqual([200, 429])
    })

    test('are apart when the app calls them from its own middleware', async () => {
      const options = hourly(1, storeOptions(store))
      const app = express()
      for (const path of ['/a', '/b']) {
        const middleware = limit(options)
        app.get(path, (req, res, next) => middleware(req, res, next), answer)
      }
      expect(await (await listen(app)).statuses(['GET /a', 'GET /b', 'GET /a'])).toEqual([200, 200, 429])
    })
  })

  test('servers agree on counters whichever route each is asked for first', async () => {
    const options = hourly(2, storeOptions('on Redis'))
    const server = () => {
      const reused = limit(options)
      const app = express().get('/a', reused, answer).get('/b', reused, answer)
      return listen(app.get('/own', limit(options), answer))
    }
    const [one, two] = [await server(), await server()]
    expect(await one.statuses(['GET /a', 'GET /own'])).toEqual([200, 200])
    expect(await two.statuses(['GET /own', 'GET /own', 'GET /b', 'GET /a'])).toEqual([200, 429, 200, 429])
  })

  test('a new release that adds routes and middleware keeps its counters', async () => {
    const options = hourly(1, storeOptions('on Redis'))
    const before = await listen(express().get('/a', limit(options), answer))
    const app = express().use(express.json()).get('/new', limit(options), answer)
    const after = await listen(app.get('/a', limit(options), answer))
    expect([await before.statuses(['GET /a']), await after.statuses(['GET /a'])]).toEqual([[200], [429]])
  })

  test('a limiter that a request passes twice charges it once', async () => {
    const middleware = limit(hourly(5))
    const client = await listen(express().use(middleware).get('/', middleware, answer))
    expect(remaining(await client.send())).toBe(4)
  })

  test('stacked middleware only tightens', async () => {
    const app = express().use(limit(hourly(1)))
    expect(await (await listen(app.get('/', limit(hourly(9)), answer))).statuses(2)).toEqual([200, 429])
  })

  test('the place of the middleware decides what it sees and covers', async () => {
    const app = express().get('/before', answer)
    app.use((req, _res, next) => {
      req.user = { id: req.headers.user }
      next()
    })
    app.use(limit(hourly(1, { by: 'user', identify: { user: (req) => req.user.id } }))).get('/', answer)
    const client = await listen(app)
    expect(await client.statuses(['GET /', 'GET /', 'GET /before'], { user: 'ada' })).toEqual([200, 429, 200])
    expect(await client.statuses(1, { user: 'bob' })).toEqual([200])
  })

  test('behind CORS, a 429 carries its headers and preflights cost nothing', async () => {
    const app = express().use((req, res, next) => {
      res.set('access-control-allow-origin', '*')
      return req.method === 'OPTIONS' ? res.sendStatus(204) : next()
    })
    const client = await listen(app.use(limit(hourly(1))).get('/', answer))
    expect(await client.statuses(['OPTIONS /', 'GET /'])).toEqual([204, 200])
    expect(await client.send()).toMatchObject({
      status: 429,
      headers: { 'access-control-allow-origin': '*' },
    })
  })

  test('a response that other middleware sent during the decision is left alone', async () => {
    const errors = []
    const app = express().use((_req, res, next) => {
      next()
      res.status(408).end()
    })
    app.use(limit(hourly(1, { cost: async () => 1 })), (error, _req, _res, _next) => errors.push(error))
    expect([await (await listen(app)).statuses(3), errors]).toEqual([[408, 408, 408], []])
  })

  test('onLimit may send a file', async () => {
    const onLimit = (_req, res) => res.sendFile('package.json', { root: process.cwd() })
    const response = await (await listen(express().use(limit(hourly(0, { onLimit }))))).send()
    expect(response).toMatchObject({ status: 429, body: { name: 'headgate' } })
  })

  test('refuses hook, which only Fastify has', () => {
    expect(() => rateLimit(hourly(1, { hook: 'preHandler' }))).toThrow(/hook/)
  })
})
