import { describe, expect, test } from 'vitest'
import { createLimiter } from '../../src/index.js'
import { frameworks, hourly, serve } from '../support/apps.js'

/** Each place where an endpoint can be written, set up so that callers who match get a limit of 1, or none. */
const places = {
  routes: (endpoint) => ({
    rules: { api: hourly(9) },
    routes: { [endpoint]: { rules: { api: hourly(1) } } },
  }),
  when: (endpoint) => ({ rules: { api: hourly(9), strict: { ...hourly(1), when: { endpoint } } } }),
  overrides: (endpoint) => ({
    rules: { api: { ...hourly(9), overrides: [{ when: { endpoint }, limit: 1 }] } },
  }),
  exempt: (endpoint) => ({ rules: { api: hourly(9) }, exempt: [{ endpoint }] }),
  deny: (endpoint) => ({ rules: { api: hourly(9) }, deny: [{ method: ['GET', 'POST'], endpoint }] }),
}

test('a path with two colons in a row is still a path', async () => {
  const limiter = createLimiter({
    rules: { api: hourly(9) },
    routes: { '/hosts/:ip': { rules: { api: hourly(1) } }, '/hosts/*': false },
  })
  expect(await limiter.peek({ ip: '192.0.2.1', endpoint: 'GET /hosts/fe80::1' })).toMatchObject({ limit: 1 })
})

describe.each(Object.keys(places))('an endpoint in %s', (place) => {
  test.each([
    [
      'GET /orders/:id',
      ['GET /orders/7', 'HEAD /orders/7?a=/b', 'GET /orders/:key'],
      ['PUT /orders/7', 'GET /orders/'],
    ],
    ['/admin/*', ['GET /admin/a/b', '/admin/a'], ['GET /admin', 'GET /administer']],
    [
      'GET /auth/sign_in*',
      ['GET /auth/sign_in', 'GET /auth/sign_in.json', 'GET /auth/sign_in/x'],
      ['GET /auth/sign'],
    ],
    ['/files/:name.json', ['GET /files/a.b.json'], ['GET /files/.json', 'GET /files/a.jsonp']],
    ['/v:major/:from-:to', ['GET /v2/a-b'], ['GET /v/a-b', 'GET /v2/a-']],
    ['/users/:id?', ['GET /users', 'GET /users/7'], ['GET /users/7/posts']],
    ['/users{/:id}', ['GET /users', 'GET /users/7'], ['GET /users7']],
    ['/jobs::cancel', ['POST /jobs:cancel', 'POST /jobs::cancel'], ['POST /jobs:retry']],
    ['report.export', ['report.export'], ['report.exports', 'GET /report.export']],
    ['tools/call', ['tools/call'], ['/tools/call']],
  ])('%s matches %j, and not %j', async (pattern, matching, others) => {
    const limiter = createLimiter(places[place](pattern))
    const matched = []
    for (const endpoint of [...matching, ...others]) {
      if ((await limiter.peek({ ip: '192.0.2.1', method: 'GET', endpoint })).limit !== 9)
        matched.push(endpoint)
    }
    expect(matched).toEqual(matching)
  })

  test.each([
    ['get /a', 'in capitals'],
    ['HEAD /a', 'GET for HEAD'],
    ['GET a', 'write it like'],
    ['users/:id', 'write it like'],
    ['/a/*/b', 'only at the end'],
    ['report.*', 'write it like'],
    ['https://example.test/a', 'write it like'],
    ['GET /users/{id}', "write a parameter as ':name'"],
    ['GET /search?q=1', 'leave out the query'],
  ])('%s is refused', (pattern, fix) => {
    expect(() => createLimiter(places[place](pattern))).toThrow(fix)
  })
})

test('of several overrides whose patterns match, the first wins', async () => {
  const overrides = ['/a/b/c', '/a/*', '/a/:x'].map((endpoint, i) => ({ when: { endpoint }, limit: i + 1 }))
  const limiter = createLimiter({ ...hourly(9), by: 'global', overrides })
  expect((await limiter.peek({ endpoint: 'GET /a/b' })).limit).toBe(2)
})

describe.each(frameworks)('%s', (framework) => {
  const routes = [
    'GET /auth/sign_in',
    'GET /auth/:page',
    'GET /files/:file',
    'GET /users/me',
    'GET /users/:id',
  ]

  test.each([
    ['routes', 'GET /auth/sign_in*', ['GET /auth/sign_in', 'GET /auth/sign_in.json'], ['GET /auth/up']],
    ['routes', '/files/:name.json', ['GET /files/a.json'], ['GET /files/a.xml']],
    ['when', '/users/:key', ['GET /users/7'], ['GET /files/7']],
    ['when', 'GET /files/secret', ['GET /files/secret', 'GET /files/%73ecret'], ['GET /files/other']],
    ['overrides', '/unserved/*', ['GET /unserved/a'], ['GET /elsewhere']],
    ['when', '/users/*', ['GET /users/me', 'HEAD /users/7'], ['GET /files/a']],
  ])('in %s, %s matches %j, and not %j', async (place, pattern, matching, others) => {
    const app = await serve(framework, places[place](pattern), { routes })
    const matched = []
    for (const target of [...matching, ...others]) {
      if ((await app.send(target)).headers['x-ratelimit-limit'] !== '9') matched.push(target)
    }
    expect(matched).toEqual(matching)
  })
})
