import Fastify from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import { startExample } from '../support/example.js'

async function startGateway(UPSTREAM?: string) {
  const gateway = await startExample('examples/gateway.js', { UPSTREAM })
  onTestFinished(async () => void (await gateway.stop()))
  return async (route: string) => {
    const [method, path] = route.split(' ')
    const response = await fetch(gateway.url + path, { method })
    const remaining = response.headers.get('x-ratelimit-remaining')
    return { status: response.status, remaining, body: await response.json() }
  }
}

test("the gateway limits each of its own upstream's paths as `routes` says", async () => {
  const send = await startGateway()
  expect(await send('GET /a?b=1')).toEqual({ status: 200, remaining: '19', body: { upstream: 'GET /a?b=1' } })
  expect(await send('GET /reports/2026/may')).toMatchObject({ status: 200, remaining: '14' })
  expect(await send('GET /health')).toMatchObject({ status: 200, remaining: null })
  expect(await send('POST /login')).toMatchObject({ status: 200, remaining: '2' })
  expect(await send('GET /login')).toMatchObject({ status: 200, remaining: '13' })
})

test('a denied request never reaches UPSTREAM, however its path is spelled', async () => {
  let logins = 0
  const upstream = Fastify().post('/login', () => ({ logins: ++logins }))
  onTestFinished(() => upstream.close())
  const send = await startGateway(await upstream.listen({ port: 0, host: '127.0.0.1' }))

  const statuses = []
  for (const path of ['/login', '/login?again', '/%6cogin', '/login', '/LOGIN', '/login/', '//login']) {
    statuses.push((await send(`POST ${path}`)).status)
  }
  expect(statuses).toEqual([200, 200, 200, 429, 429, 429, 429])
  expect(logins).toBe(3)
})
