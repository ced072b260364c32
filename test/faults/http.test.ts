import { describe, expect } from 'vitest'
import { clientNamed } from '../support/clients.js'
import { frameworks } from '../support/outage-apps.js'
import { test } from '../support/rig.js'
import { until } from '../support/until.js'

async function send(url, method = 'GET') {
  const response = await fetch(url, { method })
  await response.arrayBuffer()
  return response
}

describe.for(frameworks)('$name', { concurrent: true }, ({ start }) => {
  async function serveWithRedisDown(rig, options) {
    const server = await rig.redis()
    await server.kill()
    const { redis } = rig.open(clientNamed('ioredis 6'), server)
    const app = await start({ redis, logger: rig.logger, ...options })
    rig.defer(app.stop)
    return { server, app }
  }

  test('answers 200 while Redis is down at start, frozen, killed and restarted', async ({ rig }) => {
    const { server, app } = await serveWithRedisDown(rig, { limit: 1_000_000, window: '1h' })
    // `limiter.consume` for the traffic: a response without quota headers was not counted.
    const traffic = rig.traffic({
      async consume() {
        const { status, headers } = await send(app.url)
        return { status, degraded: !headers.has('x-ratelimit-remaining') }
      },
    })
    for (const [mend, fault] of [
      [() => server.start(), () => server.freeze()],
      [() => server.thaw(), () => server.kill()],
      [() => server.start(), () => {}],
    ]) {
      await traffic.untilDegraded()
      await mend()
      await traffic.untilHealthy()
      await fault()
    }
    expect(new Set((await traffic.stop()).map(({ status }) => status))).toEqual(new Set([200]))
  })

  test("answers 503 with Retry-After under 'closed', then limits once Redis is there", async ({ rig }) => {
    const { server, app } = await serveWithRedisDown(rig, { limit: 1, window: '1h', onStoreError: 'closed' })
    const refused = await send(app.url)
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1'])
    await server.start()
    await until(async () => (await send(app.url)).status === 200)
    expect((await send(app.url)).status).toBe(429)
  })

  test('lets five of 100 parallel wrong passwords through while Redis is down', async ({ rig }) => {
    const { app } = await serveWithRedisDown(rig, {
      limit: 5,
      window: '15m',
      count: 'failures',
      blockFor: '15m',
    })
    await Promise.all(Array.from({ length: 100 }, () => send(`${app.url}/login`, 'POST')))
    expect(app.seen.logins).toBe(5)
    const locked = await send(`${app.url}/login`, 'POST')
    expect(locked.status).toBe(429)
    expect(Number(locked.headers.get('retry-after'))).toBeGreaterThan(880)
  })
})
