import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { publishPolicy } from '../../src/policy.js'
import { sendUntil, startBoth, startSurroundings } from '../support/multi-tenant.js'

const policyWith = (perUser, routes = {}) => ({ rules: { perUser: { by: 'user', ...perUser } }, routes })

// Each limit is different, so a response's headers tell which policy governed it.
const first = policyWith({ limit: 5000, window: '1h' })
const changes = [
  { what: 'a limit', limit: 5001, keepsCounts: true, policy: policyWith({ limit: 5001, window: '1h' }) },
  { what: 'a window', limit: 5002, keepsCounts: false, policy: policyWith({ limit: 5002, window: '2h' }) },
  {
    what: 'an algorithm',
    limit: 5003,
    keepsCounts: false,
    policy: policyWith({ limit: 5003, window: '2h', algorithm: 'sliding-log' }),
  },
  {
    what: 'a route with its own limit',
    limit: 5004,
    keepsCounts: false,
    policy: policyWith(
      { limit: 5003, window: '2h', algorithm: 'sliding-log' },
      { 'GET /reports': { rules: { perUser: { limit: 5004 } } } },
    ),
  },
]

test.each(['saved to the file', 'published to Redis'])(
  'a policy %s governs two processes within 2 s, under traffic',
  async (way) => {
    const { REDIS_URL, file } = await startSurroundings()
    const inFile = way === 'saved to the file'
    const deliver = (policy) =>
      inFile ? writeFileSync(file, JSON.stringify(policy)) : publishPolicy(REDIS_URL, policy)
    await deliver(first)
    const apis = await startBoth({ REDIS_URL, ...(inFile ? { POLICY_FILE: file } : { POLICY: 'redis' }) })

    const answers = []
    const sendUntilGoverned = async (limit) =>
      answers.push(...(await sendUntil(apis, 'acme-1', (latest) => latest.every((a) => a.limit === limit))))
    const sentUnder = (limits) => answers.filter(({ limit }) => limits.includes(limit)).length
    await sendUntilGoverned(5000)

    let onThisCounter = [5000]
    for (const { what, limit, keepsCounts, policy } of changes) {
      const changedAt = performance.now()
      await Promise.all([deliver(policy), sendUntilGoverned(limit)])
      expect(performance.now() - changedAt, what).toBeLessThan(2000)

      onThisCounter = keepsCounts ? [...onThisCounter, limit] : [limit]
      for (const api of apis) {
        answers.push(await api.send('acme-1'))
        expect(answers.at(-1).remaining, what).toBe(limit - sentUnder(onThisCounter))
      }
    }

    // Other routes are still on the counter that /reports left.
    const exported = await apis[0].send('acme-1', 'POST /export')
    expect(exported).toMatchObject({ limit: 5003, remaining: 5003 - sentUnder([5003]) - 1 })
    // A request that failed open would have no limit in its headers.
    expect(answers.filter(({ status, limit }) => status !== 200 || !limit)).toEqual([])
  },
)
