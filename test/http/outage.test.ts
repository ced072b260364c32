import { beforeAll, describe, expect, test } from 'vitest'
import { fromRedis } from '../../src/policy.js'
import { frameworks, limitHeaders, serve } from '../support/apps.js'
import { RedisServer } from '../support/redis.js'

const stopped = new RedisServer([])
beforeAll(async () => {
  await stopped.start()
  await stopped.stop()
})

describe.each(frameworks)('%s, with Redis down', (framework) => {
  const start = (options) => serve(framework, { redis: stopped.url, ...options }, { outage: true })
  const rule = { limit: 3, window: '1h' }

  test('by default requests pass, degraded and with no quota headers, and one line is logged', async () => {
    const app = await start({ ...rule, headers: ['x-ratelimit', 'ietf-draft-10'] })
    expect(await app.statuses(4)).toEqual([200, 200, 200, 200])
    const response = await app.send()
    expect(limitHeaders(response)).toEqual({})
    expect(response.body.decision).toMatchObject({ allowed: true, degraded: true })
    expect(app.warnings).toEqual([expect.stringContaining('ECONNREFUSED')])
  })

  test("'closed' answers 503 with Retry-After", async () => {
    const app = await start({ ...rule, onStoreError: 'closed' })
    const response = await app.send()
    expect(response).toMatchObject({ status: 503, body: { statusCode: 503, error: 'Service Unavailable' } })
    expect([limitHeaders(response), app.handled]).toEqual([{ 'retry-after': '1' }, []])
  })

  test("'closed' answers 503 also for a rule whose denials are silent", async () => {
    const app = await start({ rules: { spam: { ...rule, response: 'silent', onStoreError: 'closed' } } })
    expect(await app.statuses(1)).toEqual([503])
  })

  test('a dry-run rule does not fail closed', async () => {
    const app = await start({ onStoreError: 'closed', rules: { trial: { ...rule, dryRun: true } } })
    expect(await app.statuses(1)).toEqual([200])
  })

  test("'local' enforces this instance's share, rounded up", async () => {
    const app = await start({ ...rule, onStoreError: 'local', instances: 2 })
    expect(await app.statuses(3)).toEqual([200, 200, 429])
  })

  test('a login guard holds', async () => {
    const app = await start({ rules: { login: { ...rule, count: 'failures', blockFor: '15m' } } })
    expect(await app.statuses(4)).toEqual([200, 200, 200, 200])
    expect(await app.statuses(4, { 'x-status': 401 })).toEqual([401, 401, 401, 429])
  })

  test('deny holds', async () => {
    expect(await (await start({ ...rule, deny: [{ ip: '127.0.0.0/8' }] })).statuses(1)).toEqual([403])
  })
})

test("a later limiter's decision stays degraded if an earlier one has no policy", async () => {
  const stack = [
    { redis: stopped.url, policy: fromRedis() },
    { limit: 3, window: '1h' },
  ]
  const app = await serve('Express 5', stack, { outage: true })
  expect((await app.send()).body.decision).toMatchObject({ remaining: 2, degraded: true })
})
