// Separate processes on one Redis.
import { setTimeout } from 'node:timers/promises'
import { describe, expect } from 'vitest'
import { test } from '../support/rig.js'
import { until } from '../support/until.js'

const sum = (reports, count) => reports.reduce((total, report) => total + count(report), 0)

test('four processes race 10,000 checks for a limit of 1,000, and exactly 1,000 pass', async ({ rig }) => {
  const options = { redis: (await rig.redis()).url, limit: 1000, window: '1h' }
  const reports = await rig.race(() => ({ options, subjects: ['shared'], checks: 2500 }))
  expect({
    sent: sum(reports, ({ sent }) => sent),
    allowed: sum(reports, ({ admitted }) => admitted.length),
    degraded: sum(reports, ({ degraded }) => degraded),
  }).toEqual({ sent: 10_000, allowed: 1000, degraded: 0 })
})

test('four processes racing past 80% of a quota emit one event between them', async ({ rig }) => {
  // The period has just begun, so it cannot end during the race.
  const options = {
    redis: (await rig.redis()).url,
    limit: 1000,
    window: 'month',
    anchor: new Date(),
    notifyAt: [0.8],
  }
  const reports = await rig.race(() => ({ options, subjects: ['acme'], checks: 400 }))
  expect([sum(reports, ({ admitted }) => admitted.length), sum(reports, ({ degraded }) => degraded)]).toEqual(
    [1000, 0],
  )
  expect(reports.flatMap(({ thresholds }) => thresholds)).toEqual([
    { rule: 'default', threshold: 0.8, used: 800, limit: 1000, subject: 'acme' },
  ])
})

test('four processes leasing one hot key admit 95% to 100% of what the rule allows', async ({ rig }) => {
  const [limit, windowMs] = [2000, 1000]
  const rules = { hot: { by: 'global', limit, window: '1s', algorithm: 'fixed-window', scope: 'leased' } }
  const options = { redis: (await rig.redis()).url, rules }
  const reports = await rig.race(() => ({ options, subjects: ['any'], forMs: 3400, inFlight: 20 }))
  expect(sum(reports, ({ degraded }) => degraded)).toBe(0)

  const admitted = reports.flatMap((report) => report.admitted)
  const windowOf = (ms) => Math.floor(ms / windowMs)
  const first = windowOf(Math.max(...reports.map(({ startedAt }) => startedAt))) + 1
  const last = windowOf(Math.min(...reports.map(({ endedAt }) => endedAt))) - 1
  for (let window = first - 1; window <= last + 1; window++) {
    const inside = admitted.filter(
      ({ askedAt, answeredAt }) => windowOf(askedAt) === window && windowOf(answeredAt) === window,
    )
    expect(inside.length).toBeLessThanOrEqual(limit)
  }
  const inWholeWindows = admitted.filter(
    ({ answeredAt }) => windowOf(answeredAt) >= first && windowOf(answeredAt) <= last,
  )
  expect(last).toBeGreaterThan(first)
  expect(inWholeWindows.length).toBeGreaterThanOrEqual(0.95 * limit * (last - first + 1))
})

test.concurrent('a concurrency slot is kept while its holder lives, and comes back after it is killed', async ({
  rig,
}) => {
  const options = {
    redis: (await rig.redis()).url,
    prefix: rig.prefix,
    algorithm: 'concurrency',
    limit: 1,
    window: '1s',
  }
  const holder = rig.process('slot-holder.js', options)
  expect(await holder.message()).toEqual({ allowed: true, degraded: false })
  const limiter = rig.limiter(options)
  await setTimeout(1300)
  expect(await limiter.consume('job')).toMatchObject({ allowed: false, degraded: false })

  await holder.kill()
  const next = await until(async () => {
    const decision = await limiter.consume('job')
    return decision.allowed && decision
  }, 2500)
  expect(next.degraded).toBe(false)
})

describe.concurrent('a script that makes one check exits by itself', () => {
  test.for([
    ['up', () => {}, false],
    ['refusing connections', (server) => server.kill(), true],
    ['frozen', (server) => server.freeze(), true],
  ])('with Redis %s', async ([, fault, degraded], { rig }) => {
    const server = await rig.redis()
    await fault(server)
    const script = rig.process('one-check.js', { redis: server.url, limit: 5, window: '1m' })
    expect(await script.message()).toEqual({ allowed: true, degraded })
    expect(await Promise.race([script.closed, setTimeout(1500, 'still running')])).toEqual([0, null])
  })
})
