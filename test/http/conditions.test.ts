import { describe, expect, test } from 'vitest'
import {
  frameworks,
  frameworksAndStores,
  header,
  limitHeaders,
  remaining,
  routed,
  serve,
  useStores,
} from '../support/apps.js'

const storeOptions = useStores()
const identify = { user: header('user'), plan: header('plan'), country: header('cf-ipcountry') }
const once = { limit: 1, window: '1h' }
const from = (address) => ({ 'x-forwarded-for': address })

describe.each(frameworks)('%s', (framework) => {
  test('a rule applies only when every attribute of its condition matches', async () => {
    const when = { plan: ['free', 'trial'], method: 'POST' }
    const app = await serve(
      framework,
      { identify, rules: { writes: { ...once, when } } },
      { routes: ['ALL /'] },
    )
    expect(await app.statuses(['POST /', 'POST /', 'GET /'], { plan: 'trial' })).toEqual([200, 429, 200])
    expect(await app.statuses(['POST /'], { plan: 'pro' })).toEqual([200])
    expect(await app.statuses(['POST /'])).toEqual([200])
  })

  test('a condition may name an endpoint', async () => {
    const rules = { lookups: { ...once, when: { endpoint: 'GET /users/:id' } } }
    // Without a router, only `routes` gives a path its endpoint.
    const routes = routed.includes(framework) ? undefined : { 'GET /users/:id': { cost: 1 } }
    const app = await serve(framework, { rules, routes }, { routes: ['GET /', 'GET /users/:id'] })
    expect(await app.statuses(['GET /users/1', 'GET /users/2', 'GET /'])).toEqual([200, 429, 200])
  })

  test('the first matching override wins', async () => {
    const overrides = [
      { when: { user: 'root' }, limit: 'unlimited' },
      { when: { user: 42 }, limit: 7, window: '1m' },
      { when: { plan: 'pro' }, limit: 600 },
    ]
    const rules = { perUser: { ...once, by: 'user', overrides } }
    const app = await serve(framework, { identify, rules, headers: 'x-ratelimit-delta' })
    const quota = async (user, plan) => Object.values(limitHeaders(await app.send('GET /', { user, plan })))
    expect(await quota('root', 'pro')).toEqual([])
    expect(await quota('42', 'pro')).toEqual(['7', '6', '60'])
    expect(await quota('ada', 'pro')).toEqual(['600', '599', '3600'])
    expect(await quota('bob', 'free')).toEqual(['1', '0', '3600'])
  })

  test('an exempt caller is not counted and gets no headers', async () => {
    const exempt = [{ ip: ['10.0.0.0/8', '2001:db8::1'] }, { plan: 'internal' }]
    const app = await serve(framework, { ...once, identify, exempt })
    for (const headers of [
      from('10.1.2.3'),
      from('::ffff:10.0.0.1'),
      from('2001:db8::1'),
      { plan: 'internal' },
    ]) {
      expect(await app.statuses(2, headers)).toEqual([200, 200])
      expect(limitHeaders(await app.send('GET /', headers))).toEqual({})
    }
    expect(await app.statuses(2, from('2001:db8::2'))).toEqual([200, 429])
    expect(await app.statuses(2)).toEqual([200, 429])
  })

  test.each([0, 1])('an exempt caller is not counted by limiter %i of two', async (place) => {
    const exempting = { ...once, name: 'a', identify, exempt: [{ plan: 'internal' }] }
    const app = await serve(framework, [{ name: 'b', limit: 9, window: '1m' }].toSpliced(place, 0, exempting))
    expect(await app.statuses(2, { plan: 'internal' })).toEqual([200, 200])
    expect(remaining(await app.send('GET /', { plan: 'internal' }))).toBe(6)
    expect(await app.statuses(2)).toEqual([200, 429])
  })

  test.each([
    [0, false],
    [1, false],
    [0, 'ietf-draft-10'],
    [1, 'ietf-draft-10'],
  ])("a caller whom limiter %i exempts, with headers %s, keeps the other one's", async (place, headers) => {
    const exempting = { ...once, name: 'a', identify, headers, exempt: [{ plan: 'internal' }] }
    const app = await serve(framework, [{ name: 'b', limit: 9, window: '1m' }].toSpliced(place, 0, exempting))
    expect(remaining(await app.send('GET /', { plan: 'internal' }))).toBe(8)
  })

  test('rejections finds an address beside a rule whose key is read from the request', async () => {
    const app = await serve(framework, { rules: { perIp: once, perKey: { ...once, by: header('key') } } })
    for (const key of ['a', 'b']) await app.send('GET /', { ...from('192.0.2.1'), key })
    expect(await app.limiter.rejections({ ip: '192.0.2.1' })).toMatchObject([
      { rule: 'perIp', rejections: 1 },
    ])
  })

  test('a denied caller gets 403 and is not counted', async () => {
    const app = await serve(framework, { ...once, identify, deny: [{ ip: '192.0.2.0/24' }] })
    const response = await app.send('GET /', from('192.0.2.77:1234'))
    expect(response).toMatchObject({ status: 403, body: { statusCode: 403, error: 'Forbidden' } })
    expect([limitHeaders(response), app.handled]).toEqual([{}, []])
    app.limiter.setPolicy({ rules: { default: once } })
    expect(await app.statuses(1, from('192.0.2.77'))).toEqual([200])
  })

  test('deny holds on exempt routes, for exempt callers and on unknown paths', async () => {
    const app = await serve(
      framework,
      {
        ...once,
        identify,
        deny: [{ country: 'XX' }, { ip: '192.0.2.1' }],
        exempt: [{ ip: '10.0.0.0/8' }],
        routes: { '/health': false },
      },
      { routes: ['GET /', 'GET /health'] },
    )
    for (const headers of [{ 'cf-ipcountry': 'XX', ...from('10.0.0.1') }, from('192.0.2.1')]) {
      expect(await app.statuses(['GET /', 'GET /health', 'GET /nope'], headers)).toEqual([403, 403, 403])
    }
    expect(await app.statuses(['GET /health'], { 'cf-ipcountry': 'NO' })).toEqual([200])
  })

  test.each([
    ['reject', { response: 'reject' }],
    ['close', { response: 'close' }],
    ['delay', { algorithm: 'leaky-bucket', window: '20s', burst: 1 }],
    ['lock out', { blockFor: '1d' }],
  ])('a dry-run rule that would %s changes no response and no header', async (_, would) => {
    const rules = { real: { limit: 3, window: '1m' } }
    const headers = ['x-ratelimit', 'ietf-draft-10']
    const plain = await serve(framework, { rules, headers })
    const tried = await serve(framework, {
      rules: { trial: { ...once, ...would, dryRun: true }, ...rules },
      headers,
    })
    const visible = (response) => [response.status, limitHeaders(response), response.body.rule]
    for (let sent = 0; sent < 4; sent++)
      expect(visible(await tried.send())).toEqual(visible(await plain.send()))
  })

  test('a dry-run rule alone sends no headers', async () => {
    const app = await serve(framework, { rules: { trial: { ...once, dryRun: true } } })
    expect([limitHeaders(await app.send()), limitHeaders(await app.send())]).toEqual([{}, {}])
    expect(app.handled).toHaveLength(2)
  })
})

describe.each(frameworksAndStores)('%s, %s', (framework, store) => {
  test("a dry-run denial is in the decision, and leaves the other rules' charge alone", async () => {
    const rules = { trial: { ...once, dryRun: true }, real: { limit: 5, window: '1h' } }
    const app = await serve(framework, { ...storeOptions(store), rules })
    await app.statuses(2)
    const response = await app.send()
    expect(remaining(response)).toBe(2)
    expect(response.body.decision).toMatchObject({ allowed: true, rule: 'real', degraded: false })
    expect(response.body.decision.rules).toContainEqual(
      expect.objectContaining({ rule: 'trial', allowed: false }),
    )
  })
})
