import { describe, expect, test } from 'vitest'
import { hourly, remaining, serve } from '../support/apps.js'

const twice = (app, target) => app.statuses([target, target])
const routes = ['GET /health', 'GET /login', 'GET /api/*']

describe('a path that apps read in different ways', () => {
  const toHealth = [
    'GET /api/../health',
    'GET /api/%2E%2e/health',
    'GET /api/x\\..\\..\\health',
    'GET /api\\..\\health#top',
    'GET http://app.test/api/../health?x=1',
  ]

  test.each([...toHealth, 'GET //api/health'])('%s is exempt by no route or condition', async (target) => {
    for (const exemption of [
      { routes: { 'GET /health': false } },
      { exempt: [{ endpoint: 'GET /health' }] },
    ]) {
      const app = await serve('node', hourly(1, exemption), { routes })
      await app.send(target)
      expect((await app.send(target)).status).toBe(429)
      expect(await twice(app, 'GET /health?next=/../a')).toEqual([200, 200])
    }
  })

  test.each(toHealth)('%s meets the stricter route, whichever that is', async (target) => {
    for (const [api, health] of [
      [hourly(1), hourly(50)],
      [hourly(50), hourly(1)],
      [false, hourly(1)],
    ]) {
      const app = await serve('node', hourly(9, { routes: { '/api/*': api, '/health': health } }), { routes })
      expect(await twice(app, target)).toEqual([200, 429])
    }
  })

  test.each(['/api/*', '/health'])('is denied by a condition on %s', async (endpoint) => {
    const app = await serve('node', hourly(9, { deny: [{ endpoint }] }), { routes })
    expect((await app.send('GET /api/../health')).status).toBe(403)
  })

  test('is charged once if the readings have one endpoint', async () => {
    const app = await serve('node', hourly(9, { routes: { '/api/*': { cost: 2 } } }), { routes })
    expect(remaining(await app.send('GET /api/a/../b'))).toBe(7)
  })

  test('gives back the slots of every reading', async () => {
    const slot = hourly(1, { algorithm: 'concurrency' })
    const app = await serve('node', hourly(9, { routes: { '/api/*': slot, '/login': slot } }), { routes })
    expect(await twice(app, 'GET /api/../login')).toEqual([200, 200])
  })

  test("is not exempt in the limiter's methods", async () => {
    const app = await serve('node', hourly(9, { routes: { '/health': false } }))
    for (const url of ['/api/../health', '/health/../api'])
      await app.limiter.consume({ method: 'GET', url, headers: {}, socket: { remoteAddress: '127.0.0.1' } })
    expect(remaining(await app.send())).toBe(6)
  })
})
