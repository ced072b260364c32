import { once } from 'node:events'
import { createRequire } from 'node:module'
import { resolve } from 'node:path'
import { createHTTPHandler } from '@trpc/server/adapters/standalone'
import { transformSync } from 'esbuild'
import { io } from 'socket.io-client'
import { describe, expect, onTestFinished, test } from 'vitest'
import { listen } from '../support/apps.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { pages } from './pages.js'

/** Runs the snippet of a page against dist/, and returns what it exports. */
function run(page: string, redis, change = (code: string) => code) {
  const [{ code }] = pages.find(({ name }) => name === `docs/frameworks/${page}.md`).blocks
  const compiled = transformSync(change(code), { loader: 'ts', format: 'cjs' }).code
  const module = { exports: {} }
  new Function('module', 'require', 'redis', compiled)(module, createRequire(resolve('package.json')), redis)
  return module.exports
}

describe.each(['websocket', 'polling'])('Socket.IO over %s', (transport) => {
  async function start(redis, more = '') {
    const change = (code) =>
      code
        .replace('3000', "require('node:http').createServer().listen(0, '127.0.0.1')")
        .replace('limit: 10,', `$& ${more}`)
    const { io: server } = run('socket-io', redis, change)
    await once(server.httpServer, 'listening')
    onTestFinished(() => server.close())
    return function connect() {
      const url = `http://127.0.0.1:${server.httpServer.address().port}`
      const socket = io(url, { transports: [transport], forceNew: true, reconnection: false })
      onTestFinished(() => void socket.close())
      return new Promise((resolve) =>
        socket.on('connect', () => resolve(socket)).on('connect_error', () => resolve(undefined)),
      )
    }
  }

  test.each(['', "response: 'close',", "algorithm: 'token-bucket', onLimit: () => 'no',"])(
    'the eleventh connection is refused %s',
    async (more) => {
      const connect = await start(false, more)
      const sockets = await Promise.all(Array.from({ length: 10 }, connect))
      expect([sockets.filter(Boolean).length, await connect()]).toEqual([10, undefined])
    },
  )

  test("events count across a client's connections, which stay open", async () => {
    const redis = await startRedis()
    onTestFinished(() => redis.stop())
    const connect = await start(redis.url)
    const [one, two] = [await connect(), await connect()]
    const said = []
    one.on('said', (text) => said.push(text))
    for (let i = 0; i < 20; i++) one.emit('say', i)
    await until(() => said.length === 20)

    const [refusal] = await once(two.emit('say', 'more'), 'rate-limited')
    expect(refusal.event).toBe('say')
    expect(refusal.retryAfterMs).toBeGreaterThan(1000)
    expect([said, two.connected]).toEqual([[...Array(20).keys()], true])
  })
})

test('tRPC charges each call of a batch its own cost, by user', async () => {
  const { router } = run('trpc', false)
  const createContext = ({ req, res }) => ({ user: req.headers.user, setHeader: res.setHeader.bind(res) })
  const { send } = await listen(createHTTPHandler({ router, createContext }))
  const post = (path, user) =>
    send(`POST /${path}`, { user, 'content-type': 'application/json' }, { body: '{}' })

  const { body } = await post(`${Array(3).fill('report.export')}?batch=1`, 'ada')
  expect(body.map(({ result, error }) => result?.data ?? error.data.code)).toEqual([
    'started',
    'started',
    'TOO_MANY_REQUESTS',
  ])
  const refusal = await post('report.export', 'ada')
  expect([refusal.status, Number(refusal.headers['retry-after']) > 50]).toEqual([429, true])
  expect((await send('GET /report.list', { user: 'ada' })).status).toBe(200)
  expect((await post('report.export', 'bob')).status).toBe(200)
})
