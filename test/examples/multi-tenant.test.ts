import { describe, expect, test } from 'vitest'
import { startApi, startBoth, startSurroundings } from '../support/multi-tenant.js'

const ruleIn = ({ body }, name) => body.rules.find(({ rule }) => rule === name)

describe.each(['express', 'fastify'] as const)('the multi-tenant API on %s', (framework) => {
  test('limits each user by plan or exception, and each tenant by quota', async () => {
    const { send, output } = await startApi(framework)
    expect(await send('globex-1')).toMatchObject({ status: 200, limit: 200, remaining: 199 })
    expect(await send('initech-1')).toMatchObject({ status: 200, limit: 60, remaining: 59 })
    expect(await send('acme-1')).toMatchObject({ status: 200, limit: 20, remaining: 19 })

    expect(await send('acme-1', 'POST /export')).toMatchObject({ status: 200, remaining: 9 })
    expect(await send('acme-1', 'POST /export')).toMatchObject({ status: 429, body: { rule: 'perUser' } })

    // A colleague has a limit of their own, and the same quota, to which the denied export was not charged.
    const colleague = await send('acme-2')
    expect(colleague).toMatchObject({ status: 200, remaining: 19 })
    expect(ruleIn(colleague, 'tenantQuota')).toMatchObject({ limit: 10_000, remaining: 9988 })
    expect(ruleIn(await send('globex-1'), 'tenantQuota')).toMatchObject({ remaining: 999_998 })

    expect(await send('acme-1', 'GET /health')).toMatchObject({ status: 200, limit: null })
    expect(await send('stranger')).toMatchObject({ status: 401, limit: expect.any(Number) })
    expect(output()).not.toContain('headgate:')
  })
})

test('with REDIS_URL, a process of each framework share one limit', async () => {
  const { REDIS_URL } = await startSurroundings()
  const apis = await startBoth({ REDIS_URL })
  const answers = await Promise.all(Array.from({ length: 30 }, (_, i) => apis[i % 2].send('acme-1')))
  const statuses = answers.map(({ status }) => status).sort()
  expect(statuses).toEqual([...Array(20).fill(200), ...Array(10).fill(429)])
})
