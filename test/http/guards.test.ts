import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import {
  frameworks,
  frameworksAndStores,
  header,
  remaining,
  serve,
  statusOf,
  useStores,
} from '../support/apps.js'
import { until } from '../support/until.js'

const storeOptions = useStores()
const wrong = { 'x-status': 401 }
const hold = { 'x-hold': 'yes' }
const slots = { limit: 1, window: '1h', algorithm: 'concurrency' }
const leftUnder = async (limiter) => (await limiter.peek({ ip: '127.0.0.1' })).remaining

/** Sends a request that reaches the handler, hangs up, and waits until the server has noticed. */
async function disconnectInHandler(app, headers = {}) {
  const hangUp = app.sendAndAbandon('GET /', { ...hold, ...headers })
  await until(() => app.handled.length === 1)
  hangUp()
  await until(() => app.closed === 1)
}

describe.each(frameworksAndStores)('%s, %s', (framework, store) => {
  const start = (options, shape = {}) => serve(framework, { ...storeOptions(store), ...options }, shape)
  const counting = (count, rest = {}) =>
    start({ rules: { guard: { limit: 2, window: '1h', count, ...rest } } })

  /** Sends requests one by one, each after the last has closed, and so has been settled. */
  async function outcomes(app, list) {
    const seen = []
    for (const status of list) {
      seen.push((await app.send('GET /', { 'x-status': status })).status)
      await until(() => app.closed === app.arrived)
    }
    return seen
  }

  test('100 parallel wrong guesses reach the handler five times, then the pair is locked out', async () => {
    const app = await start({
      identify: { account: header('account') },
      rules: { login: { by: ['account', 'ip'], limit: 5, window: '1m', count: 'failures', blockFor: '15m' } },
    })
    const guess = () => app.send('GET /', { account: 'ada', ...wrong })
    const statuses = (await Promise.all(Array.from({ length: 100 }, guess))).map(({ status }) => status)
    expect(statuses.sort()).toEqual([...Array(5).fill(401), ...Array(95).fill(429)])
    expect(app.handled).toHaveLength(5)
    await until(async () => (await guess()).body.retryAfter > 880)
    expect(await app.statuses(1, { account: 'bob' })).toEqual([200])
  })

  test.each([300, 302, 399, 400])(
    "count: 'failures' gives back 2xx and 304, and keeps a %i",
    async (redirect) => {
      const app = await counting('failures')
      expect(await outcomes(app, [200, 299, 304, redirect, 204, 500, 200])).toEqual([
        200,
        299,
        304,
        redirect,
        204,
        500,
        429,
      ])
    },
  )

  test.each([302, 399])("count: 'successes' gives back statuses from 400, and keeps a %i", async (status) => {
    const app = await counting('successes')
    expect(await outcomes(app, [400, 500, 200, 404, status, 200])).toEqual([400, 500, 200, 404, status, 429])
  })

  test('isFailure decides the outcome', async () => {
    const app = await counting('failures', { isFailure: (_req, res) => statusOf(res) === 302 })
    expect(await outcomes(app, [401, 401, 302, 302, 200])).toEqual([401, 401, 302, 302, 429])
  })

  test('a refund by outcome leaves the other rules charged', async () => {
    const rules = { guard: { limit: 1, window: '1h', count: 'failures' }, all: { limit: 2, window: '1h' } }
    expect(await outcomes(await start({ rules }), [200, 200, 200])).toEqual([200, 200, 429])
  })

  test.each([
    ['failures', 200],
    ['successes', 500],
  ])('counting %s, a client that disconnects is still charged', async (count, status) => {
    const app = await counting(count)
    await disconnectInHandler(app, { 'x-status': status })
    app.release()
    await outcomes(app, [status])
    expect(await leftUnder(app.limiter)).toBe(1)
  })

  const settling = {
    onHandle: async (req, limiters) => {
      for (const limiter of [...limiters, ...limiters])
        await limiter.settle(req.rateLimit, Number(req.headers.actual))
    },
  }

  test('a handler settles the actual cost, once', async () => {
    const app = await start({ limit: 100, window: '1h', cost: 50 }, settling)
    await app.send('GET /', { actual: 10 })
    expect(await leftUnder(app.limiter)).toBe(90)
    expect(await app.statuses(2, { actual: 95 })).toEqual([200, 429])
  })

  test('a handler settles the rules by address and by user alike, but not a fixed cost', async () => {
    const rules = {
      perIp: { limit: 100, window: '1h' },
      perUser: { by: 'user', limit: 200, window: '1h' },
      requests: { limit: 300, window: '1h', fixedCost: 1 },
    }
    const app = await start({ rules, cost: 50, identify: { user: header('user') } }, settling)
    const { body } = await app.send('GET /', { user: 'ada', actual: 10 })
    expect(body.decision.rules.map(({ rule }) => rule).sort()).toEqual(Object.keys(rules))
    const after = await app.limiter.peek({ ip: '127.0.0.1', user: 'ada' })
    expect(after.rules.map((result) => result.remaining)).toEqual([90, 190, 299])
  })

  test("each of two stacked limiters settles its own part of the request's decision", async () => {
    const stack = [100, 200].map((limit) => ({ ...storeOptions(store), limit, window: '1h', cost: 50 }))
    const left = []
    const app = await serve(framework, stack, {
      async onHandle(req, limiters) {
        await limiters[1].settle(req.rateLimit, 20)
        await limiters[0].settle(req.rateLimit, 10)
        left.push(...(await Promise.all(limiters.map(leftUnder))))
      },
    })
    await app.send()
    expect(left).toEqual([90, 180])
  })

  test('at most the limit are in flight, and a finished response frees its slot', async () => {
    const app = await start({ ...slots, limit: 2, cost: 5 })
    const running = [app.send('GET /', hold), app.send('GET /', hold)]
    await until(() => app.handled.length === 2)
    expect(await app.send()).toMatchObject({ status: 429, headers: { 'retry-after': '1' } })
    app.release()
    await Promise.all(running)
    await until(async () => (await leftUnder(app.limiter)) === 2)
    expect(await app.statuses(1)).toEqual([200])
  })

  test('an error frees the slot', async () => {
    const app = await start(slots)
    expect(await app.statuses(1, { 'x-throw': 'yes' })).toEqual([500])
    expect(await outcomes(app, [200])).toEqual([200])
  })

  test('a disconnect frees the slot', async () => {
    const app = await start(slots)
    await disconnectInHandler(app)
    expect(await app.statuses(1)).toEqual([200])
  })

  test.each([
    ['it ends', (app) => app.release()],
    ['its client leaves', (_app, reader) => reader.cancel()],
  ])('a streamed response holds its slot until %s', async (_, end) => {
    const app = await start(slots)
    const { headers, body } = await fetch(app.url, { headers: { 'x-stream': 'yes' } })
    const reader = body.getReader()
    expect(Buffer.from((await reader.read()).value).toString()).toBe('first')
    expect([headers.get('x-ratelimit-remaining'), await app.statuses(1)]).toEqual(['0', [429]])
    await end(app, reader)
    await until(async () => (await leftUnder(app.limiter)) === 1)
  })

  // The server under `fetch` does not abort the signals of requests that are waiting for their turn.
  test.skipIf(framework === 'fetch')('a disconnect frees the slots of pipelined requests too', async () => {
    const app = await start({ ...slots, limit: 15 })
    const socket = app.pipeline(Array(15).fill('GET /'), 'x-hold: yes\r\n')
    await until(() => app.handled.length === 15)
    expect(await leftUnder(app.limiter)).toBe(0)
    socket.destroy()
    await until(async () => (await leftUnder(app.limiter)) === 15)
  })

  test('a client that is gone before the decision holds no slot', async () => {
    const user = () => until(() => app.closed > 0).then(() => 'ada')
    const app = await start({ ...slots, by: 'user', identify: { user } })
    const decided = new Promise((resolve) => app.limiter.on('decision', resolve))
    const hangUp = app.sendAndAbandon('GET /')
    await until(() => app.arrived === 1)
    hangUp()
    await decided
    await until(async () => (await app.limiter.peek({ user: 'ada' })).remaining === 1)
  })

  test('a denial by a later limiter frees the slot', async () => {
    const app = await serve(framework, [
      { ...storeOptions(store), ...slots },
      { limit: 0, window: '1h' },
    ])
    expect(await app.statuses(1)).toEqual([429])
    await until(async () => (await leftUnder(app.limiter)) === 1)
  })

  test('settle frees the slot before the response ends', async () => {
    const app = await start(slots, { onHandle: (req, [limiter]) => limiter.settle(req.rateLimit, 1) })
    app.sendAndAbandon('GET /', hold)
    await until(() => app.handled.length === 1)
    expect(await app.statuses(1)).toEqual([200])
  })
})

// One wait in real time serves every framework and store.
test('a response that outlasts the window keeps its slot', async () => {
  const apps = []
  for (const [framework, store] of frameworksAndStores) {
    const realTime = store === 'on Redis' ? storeOptions(store) : { clock: Date.now }
    apps.push(await serve(framework, { ...realTime, ...slots, window: '1s' }))
  }
  for (const app of apps) app.sendAndAbandon('GET /', hold)
  await until(() => apps.flatMap((app) => app.handled).length === apps.length)
  await sleep(1300)
  for (const app of apps) expect(await app.statuses(1)).toEqual([429])
})

describe.each(frameworks)('%s', (framework) => {
  const login = { limit: 2, window: '1m', count: 'failures' }

  test('a lockout runs from the failure that reaches the limit, and repeats escalate', async () => {
    const app = await serve(framework, { rules: { login: { ...login, blockFor: ['15m', '1h'] } } })
    for (const seconds of [900, 3600, 3600]) {
      expect(await app.statuses(2, wrong)).toEqual([401, 401])
      app.advance(10_000)
      expect((await app.send()).body.retryAfter).toBe(seconds - 10)
      app.advance(seconds * 1000 - 10_001)
      expect(await app.statuses(1)).toEqual([429])
      app.advance(1)
    }
    expect(await app.statuses(1)).toEqual([200])
  })

  test('a success on the last try locks nobody out', async () => {
    const app = await serve(framework, { rules: { login: { ...login, blockFor: '15m' } } })
    await app.send('GET /', wrong)
    expect(await app.statuses(3)).toEqual([200, 200, 200])
  })

  test('counting everything, a lockout runs from the first request over the limit', async () => {
    const app = await serve(framework, { rules: { api: { limit: 1, window: '1m', blockFor: '10m' } } })
    await app.send()
    app.advance(30_000)
    expect((await app.send()).body.retryAfter).toBe(600)
    app.advance(100_000)
    expect((await app.send()).body.retryAfter).toBe(500)
  })

  test('a top-level isFailure serves every rule', async () => {
    const app = await serve(framework, { rules: { login }, isFailure: (req) => 'bad' in req.headers })
    expect(await app.statuses(3, wrong)).toEqual([401, 401, 401])
    expect(await app.statuses(3, { bad: 'yes' })).toEqual([200, 200, 429])
  })

  test.each(['failures', 'successes'])(
    'counting %s, an isFailure that throws gives nothing back',
    async (count) => {
      const isFailure = () => {
        throw new Error('no verdict')
      }
      const app = await serve(framework, { rules: { login: { ...login, count, isFailure } } })
      expect(await app.statuses(3)).toEqual([200, 200, 429])
      expect(app.warnings).toContainEqual(expect.stringContaining('no verdict'))
    },
  )

  test('a lockout by hand is not taken for a wait for a slot', async () => {
    const app = await serve(framework, slots)
    await app.limiter.block({ ip: '127.0.0.1' }, '1m')
    expect((await app.send()).body.retryAfter).toBe(60)
  })

  test("a later limiter's denial is no failure", async () => {
    const app = await serve(framework, [{ rules: { login } }, { limit: 0, window: '1h' }])
    expect(await app.statuses(1)).toEqual([429])
    await until(async () => (await leftUnder(app.limiter)) === 2)
  })

  test('a guard on one route leaves the others open', async () => {
    const routes = { 'POST /login': { rules: { login } } }
    const app = await serve(
      framework,
      { limit: 9, window: '1m', routes },
      { routes: ['GET /', 'POST /login'] },
    )
    expect(await app.statuses(Array(3).fill('POST /login'), wrong)).toEqual([401, 401, 429])
    expect(remaining(await app.send())).toBeGreaterThanOrEqual(5)
  })
})
