import { parseList } from 'structured-headers'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { quotaHeaders } from '../../src/http/headers.js'
import { outcomesOf } from '../../src/limiter/decision.js'
import { frameworks, limitHeaders, START, serve } from '../support/apps.js'

const members = (field) =>
  parseList(field).map(([name, parameters]) => [name, Object.fromEntries(parameters)])

const rules = { burst: { limit: 2, window: '10s' }, daily: { limit: 1000, window: '1d' } }
const policies = [
  ['burst', { q: 2, w: 10 }],
  ['daily', { q: 1000, w: 86_400 }],
]

describe.each(frameworks)('%s', (framework) => {
  test('x-ratelimit-delta gives the reset in seconds from now', async () => {
    const app = await serve(framework, { rules, headers: 'x-ratelimit-delta' })
    await app.send()
    app.advance(2500)
    expect(limitHeaders(await app.send())).toEqual({
      'x-ratelimit-limit': '2',
      'x-ratelimit-remaining': '0',
      'x-ratelimit-reset': '8',
    })
  })

  test.each([
    ['ietf-draft-10', 'r', 't'],
    ['ietf-draft-12', 'a', 'w'],
  ])('%s lists every rule', async (headers, left, reset) => {
    const response = await (await serve(framework, { rules, headers })).send()
    expect(Object.keys(limitHeaders(response)).sort()).toEqual(['ratelimit', 'ratelimit-policy'])
    expect(members(response.headers['ratelimit-policy'])).toEqual(policies)
    expect(members(response.headers.ratelimit)).toEqual([
      ['burst', { [left]: 1, [reset]: 10 }],
      ['daily', { [left]: 999, [reset]: 86_400 }],
    ])
  })

  test('the IETF fields list the rules of stacked limiters', async () => {
    const stack = Object.entries(rules).map(([name, rule]) => ({ name, ...rule, headers: 'ietf-draft-10' }))
    const { headers } = await (await serve(framework, stack)).send()
    expect(members(headers['ratelimit-policy'])).toEqual(policies)
    expect(members(headers.ratelimit).map(([, { r }]) => r)).toEqual([1, 999])
  })

  test('stacked unnamed limiters have different names in the IETF fields', async () => {
    const stack = Object.values(rules).map((rule) => ({ ...rule, headers: 'ietf-draft-12' }))
    const { headers } = await (await serve(framework, stack)).send()
    const names = members(headers.ratelimit).map(([name]) => name)
    expect(new Set(names).size).toBe(2)
    expect(members(headers['ratelimit-policy']).map(([name]) => name)).toEqual(names)
  })

  test.each(['ietf-draft-10', 'ietf-draft-12'])('%s stays parseable with odd rule names', async (headers) => {
    const printable = ['a "quoted" \\ name', 'x;q=1, y', 'Plan']
    const names = [...printable, 'plan', 'größe', 'grüße', '速', '度', 'line\r\nbreak', '\ud800']
    const odd = Object.fromEntries(names.map((name) => [name, { limit: 5, window: '1m' }]))
    const response = await (await serve(framework, { rules: odd, headers })).send()
    const listed = members(response.headers.ratelimit).map(([name]) => name)
    expect(listed.slice(0, printable.length)).toEqual(printable)
    expect(new Set(listed.map((name) => name.toLowerCase())).size).toBe(names.length)
    expect(members(response.headers['ratelimit-policy'])).toEqual(
      listed.map((name) => [name, { q: 5, w: 60 }]),
    )
  })

  test('the policy field has a window only in whole seconds, and marks a concurrency limit', async () => {
    const app = await serve(framework, {
      headers: 'ietf-draft-10',
      rules: {
        brief: { limit: 5, window: '1500ms' },
        monthly: { limit: 10 ** 12, window: 'month', algorithm: 'fixed-window' },
        slots: { limit: 3, window: '30s', algorithm: 'concurrency' },
      },
    })
    expect(members((await app.send()).headers['ratelimit-policy'])).toEqual([
      ['brief', { q: 5 }],
      ['monthly', { q: 10 ** 12 }],
      ['slots', { q: 3, qu: 'concurrent-requests' }],
    ])
  })

  test('the policy field follows the override that applies', async () => {
    const overrides = [{ when: { ip: '203.0.113.0/24' }, limit: 600, window: '1h' }]
    const app = await serve(framework, {
      headers: 'ietf-draft-10',
      rules: { api: { limit: 5, window: '1m', overrides } },
    })
    const { headers } = await app.send('GET /', { 'x-forwarded-for': '203.0.113.9' })
    expect(members(headers['ratelimit-policy'])).toEqual([['api', { q: 600, w: 3600 }]])
    expect(members((await app.send()).headers['ratelimit-policy'])).toEqual([['api', { q: 5, w: 60 }]])
  })

  test('on a denial the IETF reset is the retry time, not the time until the bucket is full', async () => {
    const app = await serve(framework, {
      limit: 2,
      window: '1m',
      algorithm: 'gcra',
      headers: 'ietf-draft-10',
    })
    await app.statuses(2)
    const { headers } = await app.send()
    expect([headers['retry-after'], members(headers.ratelimit)]).toEqual([
      '30',
      [['default', { r: 0, t: 30 }]],
    ])
  })

  test.each([
    ['ietf-draft-6', { 'ratelimit-limit': '2', 'ratelimit-remaining': '1', 'ratelimit-reset': '10' }],
    ['ietf-draft-7', { ratelimit: 'limit=2, remaining=1, reset=10' }],
  ])('%s describes the rule with least left, and does not go with a later draft', async (headers, fields) => {
    const response = await (await serve(framework, { rules, headers })).send()
    expect(limitHeaders(response)).toEqual({ 'ratelimit-policy': '2;w=10', ...fields })
    await expect(serve(framework, { headers: [headers, 'ietf-draft-10'] })).rejects.toThrow('keep one')
  })

  test.each(['token-bucket', 'gcra'])(
    'for a %s, the IETF reset is when the next unit is back',
    async (algorithm) => {
      const app = await serve(framework, {
        limit: 7,
        window: '70s',
        algorithm,
        headers: ['x-ratelimit-delta', 'ietf-draft-10'],
      })
      await app.statuses(2)
      app.advance(4000)
      expect((await app.send()).headers).toMatchObject({
        'x-ratelimit-reset': '26',
        ratelimit: '"default";r=4;t=6',
      })
    },
  )

  test("draft 7 gives a bucket's capacity as the limit, and its rate as the policy", async () => {
    const bucket = { algorithm: 'token-bucket', limit: 6, window: '1m', burst: 3 }
    const app = await serve(framework, { ...bucket, headers: 'ietf-draft-7' })
    expect(limitHeaders(await app.send())).toEqual({
      'ratelimit-policy': '6;w=60',
      ratelimit: 'limit=3, remaining=2, reset=10',
    })
  })

  test.each([
    ['1m', '1000;w=60'],
    ['59500ms', '1000'],
  ])('a lease adds nothing to the window that is sent: %s', async (window, policy) => {
    const app = await serve(framework, { limit: 1000, window, scope: 'leased', headers: 'ietf-draft-7' })
    expect(limitHeaders(await app.send())['ratelimit-policy']).toBe(policy)
  })

  test('a list of formats sends them all', async () => {
    const app = await serve(framework, { rules, headers: ['x-ratelimit', 'ietf-draft-10'] })
    expect(Object.keys(limitHeaders(await app.send())).sort()).toEqual([
      'ratelimit',
      'ratelimit-policy',
      'x-ratelimit-limit',
      'x-ratelimit-remaining',
      'x-ratelimit-reset',
    ])
  })

  test('headers: false leaves only Retry-After', async () => {
    const app = await serve(framework, { limit: 1, window: '1m', headers: false })
    expect(limitHeaders(await app.send())).toEqual({})
    expect(limitHeaders(await app.send())).toEqual({ 'retry-after': '60' })
  })

  test("retryAfter: 'date' is an HTTP date, rounded up, while the body keeps seconds", async () => {
    const app = await serve(framework, { limit: 1, window: '1m', retryAfter: 'date' })
    app.advance(300)
    await app.send()
    const { headers, body } = await app.send()
    expect([headers['retry-after'], body.retryAfter]).toEqual([new Date(START + 61_000).toUTCString(), 60])
  })

  test('retryJitter adds from nothing up to its length, to header and body alike', async () => {
    const app = await serve(framework, { limit: 1, window: '1m', retryJitter: '10s' })
    await app.send()
    const random = vi.spyOn(Math, 'random')
    onTestFinished(() => random.mockRestore())
    for (const [draw, seconds] of [
      [0, 60],
      [0.45, 65],
      [0.99999, 70],
    ]) {
      random.mockReturnValue(draw)
      const { headers, body } = await app.send()
      expect([headers['retry-after'], body.retryAfter]).toEqual([String(seconds), seconds])
    }
  })
})

test('for a full leaky bucket, the IETF reset is when the next request leaves the queue', async () => {
  const { limiter } = await serve('Fastify 5', {
    algorithm: 'leaky-bucket',
    limit: 1,
    window: '10s',
    burst: 1,
  })
  await limiter.consume('ada')
  const headers = quotaHeaders('ietf-draft-7', () => START)(outcomesOf(await limiter.consume('ada')))
  expect(headers.ratelimit).toBe('limit=1, remaining=0, reset=10')
})
