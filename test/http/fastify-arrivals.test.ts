import { AsyncLocalStorage } from 'node:async_hooks'
import Fastify from 'fastify'
import { expect, test } from 'vitest'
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

test('one whose client leaves while it waits is charged to its address', async () => {
  const sendAtOnce = await serve(hourly(9), (request, done) => {
    done()
    if (request.params.n === '2') request.raw.socket.destroy()
  })
  expect((await sendAtOnce(3)).map(({ decision }) => [decision.subject.ip, decision.remaining])).toEqual([
    ['127.0.0.1', 8],
    ['127.0.0.1', 7],
    ['127.0.0.1', 6],
  ])
})
