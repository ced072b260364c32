import http from 'node:http'
import { describe, expect, test, vi } from 'vitest'
import rateLimit from '../../src/node.js'
import { frameworksAndStores, serve, useStores } from '../support/apps.js'
import { closing } from '../support/frameworks.js'
import { until } from '../support/until.js'

const storeOptions = useStores()

describe.each(frameworksAndStores)('%s, %s', (framework, store) => {
  test('a client that leaves while it is being identified gets no handler, and holds no slot', async () => {
    let finishLookUp
    const app = await serve(framework, {
      ...storeOptions(store),
      identify: { user: () => (finishLookUp ? 'ann' : new Promise((resolve) => (finishLookUp = resolve))) },
      rules: { slots: { by: 'user', limit: 1, window: '1h', algorithm: 'concurrency' } },
    })
    const decided = new Promise((resolve) => app.limiter.on('decision', resolve))

    const hangUp = app.sendAndAbandon('GET /', { 'x-id': 'left' })
    await until(() => finishLookUp)
    hangUp()
    await until(() => app.closed === 1)
    finishLookUp('ann')
    expect(await decided).toMatchObject({ allowed: true })

    expect(await app.statuses(1, { 'x-id': 'stayed' })).toEqual([200])
    expect(app.handled).toEqual(['stayed'])
  })
})

test('a request is dropped if its connection was reset before Node has noticed', () => {
  const middleware = closing(rateLimit({ limit: 1 }))
  const req = new http.IncomingMessage({ localAddress: '127.0.0.1', destroyed: false })
  const res = new http.ServerResponse(Object.assign(req, { method: 'GET', url: '/' }))
  const [next, destroy] = [vi.fn(), vi.spyOn(req, 'destroy').mockReturnThis()]
  middleware(req, res, next)
  expect([next.mock.calls.length, destroy.mock.calls.length]).toEqual([0, 1])
})
