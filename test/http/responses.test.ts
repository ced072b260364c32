import { setImmediate as nextTurn } from 'node:timers/promises'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { frameworks, header, limitHeaders, START, serve } from '../support/apps.js'

const epoch = (seconds) => String(START / 1000 + seconds)

describe.each(frameworks)('%s', (framework) => {
  test('with no options, allows 100 a minute per address', async () => {
    const app = await serve(framework, {})
    expect(await app.statuses(101)).toEqual([...Array(100).fill(200), 429])
    expect(await app.statuses(1, { 'x-forwarded-for': '203.0.113.1' })).toEqual([200])
    app.advance(60_000)
    expect(await app.statuses(1)).toEqual([200])
  })

  test('an allowed request has the quota in its headers and the decision on the request', async () => {
    const app = await serve(framework, { limit: 3, window: '1m' })
    const response = await app.send()
    expect(limitHeaders(response)).toEqual({
      'x-ratelimit-limit': '3',
      'x-ratelimit-remaining': '2',
      'x-ratelimit-reset': epoch(60),
    })
    expect(response.body.decision).toMatchObject({
      allowed: true,
      subject: { ip: '127.0.0.1' },
      rule: 'default',
      limit: 3,
      remaining: 2,
      resetMs: 60_000,
      delayMs: 0,
      degraded: false,
    })
  })

  test('a denied request gets 429 with a JSON body, and never reaches the handler', async () => {
    const app = await serve(framework, { name: 'say "hi" \\ é', limit: 1, window: '1m' })
    await app.send()
    app.advance(15_000)
    const response = await app.send()
    expect(response.status).toBe(429)
    expect(response.body).toEqual({
      statusCode: 429,
      error: 'Too Many Requests',
      message: 'Rate limit exceeded.',
      retryAfter: 45,
      rule: 'say "hi" \\ é',
    })
    expect(limitHeaders(response)).toEqual({
      'retry-after': '45',
      'x-ratelimit-limit': '1',
      'x-ratelimit-remaining': '0',
      'x-ratelimit-reset': epoch(60),
    })
    expect(await app.send('HEAD /')).toMatchObject({ status: 429, body: '' })
    expect(app.handled).toHaveLength(1)
  })

  test('a wait of 1.2 s is Retry-After: 2', async () => {
    const app = await serve(framework, { limit: 1, window: '1200ms' })
    await app.send()
    const { headers } = await app.send()
    expect([headers['retry-after'], headers['x-ratelimit-reset']]).toEqual(['2', epoch(2)])
  })

  test('a sliding counter with a full previous window asks for 1 s, not the rest of the window', async () => {
    const app = await serve(framework, {
      limit: 60,
      window: '1m',
      algorithm: 'sliding-counter',
      cost: (req) => Number(req.headers.cost ?? 1),
    })
    await app.send('GET /', { cost: 60 })
    app.advance(72_000)
    expect(await app.statuses(1, { cost: 12 })).toEqual([200])
    expect((await app.send()).headers['retry-after']).toBe('1')
  })

  test('headers tell of the rule with least left, and a denial of the one with the longest wait', async () => {
    const rules = {
      roomy: { limit: 50, window: '1d' },
      second: { limit: 1, window: '1s' },
      hour: { limit: 2, window: '1h' },
    }
    const app = await serve(framework, { rules })
    expect((await app.send()).headers['x-ratelimit-limit']).toBe('1')
    app.advance(1000)
    await app.send()
    const { body, headers } = await app.send()
    expect([body.rule, headers['x-ratelimit-limit'], headers['retry-after']]).toEqual(['hour', '2', '3599'])
  })

  test.each([
    [3, 1],
    [1, 3],
  ])('stacked limiters of %i and %i report the one with none left', async (...limits) => {
    const app = await serve(
      framework,
      limits.map((limit) => ({ limit, window: '1m' })),
    )
    const tightest = { 'x-ratelimit-limit': '1', 'x-ratelimit-remaining': '0' }
    expect(await app.send()).toMatchObject({ status: 200, headers: tightest })
    expect(await app.send()).toMatchObject({ status: 429, headers: tightest })
  })

  test('a cost that can never fit gets a 429 that says so, with no Retry-After', async () => {
    const app = await serve(framework, { limit: 5, window: '1m', cost: 6 })
    const { status, headers, body } = await app.send()
    expect([status, headers['retry-after'], body.retryAfter]).toEqual([429, undefined, undefined])
    expect(body).toMatchObject({ rule: 'default', message: expect.stringMatching(/cost/i) })
  })

  test('a limit of 0 denies everything, with no Retry-After', async () => {
    const { status, headers } = await (await serve(framework, { limit: 0, window: '1m' })).send()
    expect([status, headers['retry-after']]).toEqual([429, undefined])
  })

  describe('onLimit', () => {
    const denial = async (onLimit) => {
      const app = await serve(framework, { limit: 1, window: '1m', onLimit })
      await app.send()
      const response = await app.send('GET /', { 'x-name': 'ada' })
      expect(app.handled).toHaveLength(1)
      return { ...response, errors: app.errors }
    }
    const bodyOf = (req, decision) => ({ name: req.headers['x-name'], waitMs: decision.retryAfterMs })

    const send = (res, body) =>
      res.send?.(body) ?? res.setHeader('content-type', 'application/json').end(JSON.stringify(body))
    const sending = [
      ['sends', (req, res, decision) => void send(res, bodyOf(req, decision))],
      ['sends and returns', (req, res, decision) => send(res, bodyOf(req, decision))],
      [
        'sends later, having returned res',
        (req, res, decision) => setImmediate(() => send(res, bodyOf(req, decision))) && res,
      ],
      ['sends after a wait', async (req, res, decision) => void send(res, await bodyOf(req, decision))],
    ]
    const responding = (req, _res, decision) => Response.json(bodyOf(req, decision), { status: 429 })
    const hono = {
      ways: [
        ['puts in a Response', responding],
        ['gives to the context', (c, _res, decision) => c.json(bodyOf(c, decision))],
      ],
      calm: (c) => c.text('calm down', 420),
    }
    const own = {
      'Hono 4': hono,
      'Hono 5': hono,
      fetch: {
        ways: [['puts in a Response', responding]],
        calm: () => new Response('calm down', { status: 420 }),
      },
      Koa: {
        ways: [['sets', (ctx, _res, decision) => void Object.assign(ctx, { body: bodyOf(ctx, decision) })]],
        calm: (ctx) => void Object.assign(ctx, { status: 420, body: 'calm down' }),
      },
      node: { ways: sending, calm: (_req, res) => res.writeHead(420).end('calm down') },
    }[framework] ?? {
      ways: sending,
      calm: (_req, res) => res.status(420).type('text/plain').send('calm down'),
    }

    test.each([
      ['returns', (req, _res, decision) => bodyOf(req, decision)],
      ['resolves', async (req, _res, decision) => bodyOf(req, decision)],
      ...own.ways,
    ])('replaces the body with what it %s', async (_, onLimit) => {
      const { status, headers, body, errors } = await denial(onLimit)
      expect([status, headers['retry-after'], headers['x-ratelimit-remaining']]).toEqual([429, '60', '0'])
      expect(headers['cache-control']).toBe('no-store')
      expect([body, errors]).toEqual([{ name: 'ada', waitMs: 60_000 }, []])
    })

    test('may change the status and send text', async () => {
      const response = await denial(own.calm)
      expect(response).toMatchObject({ status: 420, body: 'calm down' })
    })

    test('leaves the usual body when it only observes', async () => {
      expect((await denial(() => {})).body).toMatchObject({ statusCode: 429, retryAfter: 60 })
    })

    const failure = new Error('over the limit')
    test.each([
      [
        'throws',
        () => {
          throw failure
        },
      ],
      ['rejects with', () => Promise.reject(failure)],
    ])('passes an error that it %s to the error handler', async (_, onLimit) => {
      expect((await denial(onLimit)).errors).toEqual([failure])
    })
  })

  test('a route that changes only onLimit gets no count of its own', async () => {
    const routes = { 'POST /a': { onLimit: () => ({ from: 'route' }) } }
    const app = await serve(framework, { limit: 1, window: '1m', routes }, { routes: ['GET /', 'POST /a'] })
    await app.send()
    expect(await app.send('POST /a')).toMatchObject({ status: 429, body: { from: 'route' } })
    expect((await app.send()).body.retryAfter).toBe(60)
  })

  test("a rule's own onLimit answers its denials, and the limiter's the others", async () => {
    const rules = {
      posts: { limit: 0, window: '1m', when: { method: 'POST' }, onLimit: () => ({ from: 'rule' }) },
      gets: { limit: 0, window: '1m', when: { method: 'GET' } },
    }
    const app = await serve(framework, { rules, onLimit: () => ({ from: 'limiter' }) })
    expect([(await app.send('POST /')).body, (await app.send()).body]).toEqual([
      { from: 'rule' },
      { from: 'limiter' },
    ])
  })

  // Under `fetch`, nothing can be set before.
  test.each(
    [
      [429, { limit: 0 }],
      [429, { limit: 0, onLimit: () => 'no' }],
      [403, { deny: [{ method: 'GET' }] }],
      [200, { limit: 0, response: 'silent' }],
      [500, { limit: 0, onLimit: () => Promise.reject(new Error('no')) }],
    ].filter(([status]) => status !== 500 || framework !== 'fetch'),
  )('a refusal with a %i is never cached: %o', async (status, options) => {
    const headers =
      framework === 'fetch'
        ? {}
        : {
            'cache-control': 'public, max-age=300',
            'cdn-cache-control': 'max-age=300',
            'surrogate-control': 'max-age=300',
          }
    const response = await (await serve(framework, options, { headers })).send()
    expect([
      response.status,
      response.headers['cache-control'],
      response.headers['cdn-cache-control'],
      response.headers['surrogate-control'],
    ]).toEqual([status, 'no-store', undefined, undefined])
  })

  test("response: 'silent' is an empty 200 with no limit headers, also behind another limiter", async () => {
    const rules = { spam: { limit: 1, window: '1m', response: 'silent' } }
    const app = await serve(framework, [
      { limit: 9, window: '1m', headers: ['x-ratelimit', 'ietf-draft-10'] },
      { rules },
    ])
    await app.send()
    const response = await app.send()
    expect([response.status, response.body, limitHeaders(response)]).toEqual([200, '', {}])
    expect(app.handled).toHaveLength(1)
  })

  test("response: 'close' hangs up", async () => {
    const app = await serve(framework, { rules: { flood: { limit: 1, window: '1m', response: 'close' } } })
    await app.send()
    // A fetch handler cannot reach its connection.
    if (framework === 'fetch')
      expect(await app.send()).toMatchObject({ status: 429, body: '', headers: { connection: 'close' } })
    else await expect(app.send()).rejects.toMatchObject({ code: 'ECONNRESET' })
    expect([app.handled.length, app.errors]).toEqual([1, []])
  })

  describe('a leaky bucket at 10 a second', () => {
    /** With the timers stopped, sends a request for each id, each once the last has been decided. */
    async function queueUp(ids) {
      const app = await serve(framework, { limit: 10, window: '1s', algorithm: 'leaky-bucket', burst: 4 })
      vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
      onTestFinished(() => vi.useRealTimers())
      const hangUps = {}
      for (const id of ids) {
        hangUps[id] = app.sendAndAbandon('GET /', { 'x-id': id })
        await new Promise((resolve) => app.limiter.on('decision', resolve))
      }
      return { app, hangUps }
    }

    test('lets five requests go 100 ms apart, in order, and denies a sixth', async () => {
      const { app } = await queueUp('abcde')
      expect(await app.statuses(1)).toEqual([429])
      for (const gone of ['a', 'ab', 'abc', 'abcd']) {
        await vi.advanceTimersByTimeAsync(99)
        expect(app.handled.join('')).toBe(gone)
        await vi.advanceTimersByTimeAsync(1)
      }
      expect(app.handled.join('')).toBe('abcde')
    })

    test('never passes on a client that disconnected while queued', async () => {
      const { app, hangUps } = await queueUp('abc')
      hangUps.b()
      while (app.closed < 2) await nextTurn()
      await vi.advanceTimersByTimeAsync(1000)
      expect(app.handled).toEqual(['a', 'c'])
    })
  })

  test('skip lets a request through uncounted and without headers', async () => {
    for (const skip of [header('x-skip'), async (req) => 'x-skip' in req.headers]) {
      const app = await serve(framework, { limit: 1, window: '1m', skip })
      expect(limitHeaders(await app.send('GET /', { 'x-skip': 'yes' }))).toEqual({})
      expect(await app.statuses(2)).toEqual([200, 429])
      expect(await app.statuses(1, { 'x-skip': 'yes' })).toEqual([200])
    }
  })
})
