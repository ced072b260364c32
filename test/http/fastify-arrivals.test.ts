import { AsyncLocalStorage } from 'node:async_hooks'
import { connect } from 'node:http2'
import Fastify from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import rateLimit from '../../src/fastify.js'
import { hourly, listen, useStores } from '../support/apps.js'
import { until } from '../support/until.js'

const storeOptions = useStores()
const targets = (count) => Array.from({ length: count }, (_, i) => `GET /${i}`)

/** Pipelined requests arrive in one turn of the event loop. `before` runs just ahead of the limiter. */
async function serve(options, before = (_request, done) => done()) {
  const app = Fastify()
  const ended = []
  app.addHook('onRequest', (request, _reply, done) => before(request, done))
  await app.register(rateLimit, { ...storeOptions('on Redis'), ...options })
  app.addHook('onSend', async ({ params, rateLimit }, { statusCode }) => {
    ended.push({ n: Number(params.n), status: statusCode, decision: rateLimit })
  })
  app.get('/:n', async () => 'ok')
  const client = await listen(app)
  async function sendAtOnce(count) {
    client.pipeline(targets(count))
    await until(() => ended.length === count)
    expect(ended.filter(({ decision }) => decision?.degraded)).toEqual([])
    return ended.toSorted((a, b) => a.n - b.n)
  }
  return sendAtOnce
}

test.each([2, 33, 34, 100])('%i requests that arrive together are decided in their order', async (count) => {
  const sendAtOnce = await serve(hourly(count - 1))
  const ended = await sendAtOnce(count)
  expect(ended.map(({ status, decision }) => [status, decision.remaining])).toEqual([
    ...Array.from({ length: count - 1 }, (_, i) => [200, count - 2 - i]),
    [429, 0],
  ])
})

test('each of them keeps the async context that it came with', async () => {
  const storage = new AsyncLocalStorage()
  const kept = []
  const cost = (request) => kept.push(storage.getStore() === request) && 1
  const sendAtOnce = await serve(hourly(99, { cost }), (request, done) => storage.run(request, done))
  await sendAtOnce(40)
  expect(kept).toEqual(Array(40).fill(true))
})

test('an error in reading one of them fails that one alone', async () => {
  const sendAtOnce = await serve(hourly(9), (request, done) => {
    const get = () => {
      throw new Error('no address')
    }
    if (request.params.n === '2') Object.defineProperty(request, 'ip', { get })
    done()
  })
  expect((await sendAtOnce(4)).map(({ status }) => status)).toEqual([200, 200, 500, 200])
})

test('those that wait when the app closes are still decided', async () => {
  const app = Fastify()
  const held = []
  const closed = Promise.withResolvers()
  app.addHook('onRequest', (_request, _reply, done) => {
    if (held.push(done) < 3) return
    for (const each of held) each()
    closed.resolve(app.close())
  })
  await app.register(rateLimit, { ...storeOptions('on Redis'), ...hourly(9) })
  app.get('/', async ({ rateLimit }) => [rateLimit.remaining, rateLimit.degraded])
  const responses = await Promise.all([1, 2, 3].map(() => app.inject('/')))
  expect(responses.map((response) => response.json())).toEqual([8, 7, 6].map((left) => [left, false]))
  await closed.promise
})

/** Resolves with the address and the rest of the quota in each decision, once there are `count`. */
async function decisionsOf(app, count) {
  const decisions = []
  app.limiter.on('decision', ({ subject, remaining, degraded }) =>
    decisions.push([subject.ip, remaining, degraded]),
  )
  await until(() => decisions.length === count)
  return decisions
}

/** A hook that hands on three requests in one turn, and then destroys their sockets or streams. */
function threeThatLeave(part) {
  const held = []
  return (request, _reply, done) => {
    if (held.push({ request, done }) < 3) return
    for (const each of held) each.done()
    for (const each of held) each.request.raw[part].destroy()
  }
}

const allCharged = [8, 7, 6].map((remaining) => ['127.0.0.1', remaining, false])

test('those whose clients leave while they wait are charged to their address', async () => {
  const app = Fastify()
  app.addHook('onRequest', threeThatLeave('socket'))
  await app.register(rateLimit, { ...storeOptions('on Redis'), ...hourly(9) })
  const client = await listen(app.get('/', async () => 'ok'))
  // Each has a connection of its own, whose address nothing has read yet.
  for (let i = 0; i < 3; i++) client.pipeline(['GET /'])
  expect(await decisionsOf(app, 3)).toEqual(allCharged)
})

test('so are HTTP/2 requests that are cancelled in the turn in which they arrive', async () => {
  const app = Fastify({ http2: true })
  onTestFinished(() => app.close())
  app.addHook('onRequest', threeThatLeave('stream'))
  await app.register(rateLimit, { ...storeOptions('on Redis'), ...hourly(9) })
  const session = connect(await app.get('/', async () => 'ok').listen({ host: '127.0.0.1', port: 0 }))
  onTestFinished(() => void session.destroy())
  for (let i = 0; i < 3; i++) session.request().on('error', () => {})
  expect(await decisionsOf(app, 3)).toEqual(allCharged)
})
