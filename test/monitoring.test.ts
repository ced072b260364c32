import { runInNewContext } from 'node:vm'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { merged } from '../src/core/history.js'
import { createLimiter } from '../src/index.js'
import { instrument } from '../src/metrics.js'
import { startRedis } from './support/redis.js'
import { passes } from './support/stores.js'
import { until } from './support/until.js'

let server
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

function limiterOf(options) {
  const limiter = createLimiter({ logger: { warn() {}, info() {} }, timeout: '10s', ...options })
  onTestFinished(() => limiter.close())
  return limiter
}
const rules = { api: { limit: 2, window: '1h' }, trial: { limit: 1, window: '1h', dryRun: true } }

describe('events', () => {
  test("'decision' reports each consume, and no peek, until it is off", async () => {
    const listener = vi.fn()
    const limiter = limiterOf({}).on('decision', listener)
    const decision = await limiter.consume('a')
    await limiter.peek('a')
    await limiter.off('decision', listener).consume('a')
    expect(listener.mock.calls).toEqual([[decision]])
  })

  test('a listener that throws or rejects affects neither the request nor other listeners', async () => {
    const logger = { warn: vi.fn(), info() {} }
    const last = vi.fn()
    const limiter = limiterOf({ logger, limit: 2 })
      .on('decision', () => JSON.parse('{'))
      .on('decision', () => Promise.reject(new Error('later')))
      .on('decision', last)
    expect(await passes(limiter, 3)).toBe(2)
    expect(last).toHaveBeenCalledTimes(3)
    expect(logger.warn).toHaveBeenCalledTimes(1)
  })

  test("a listener's rejection is caught also if its promise is from another realm, as under Jest", async () => {
    const logger = { warn: vi.fn(), info() {} }
    await limiterOf({ logger })
      .on('decision', () => runInNewContext('Promise.reject("lost")'))
      .consume('a')
    expect(logger.warn.mock.calls).toEqual([["headgate: a 'decision' listener failed: lost"]])
  })

  test('an unknown event is refused', () => {
    expect(() => limiterOf({}).on('denied', () => {})).toThrow("event is 'denied': use one of decision")
  })
})

describe('metrics', () => {
  class OnDemand extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  }

  test('count decisions by rule and outcome, time Redis, and show the breaker', async () => {
    const own = await startRedis()
    onTestFinished(() => own.stop())
    const reader = new OnDemand()
    const limiter = limiterOf({ redis: own.url, timeout: '1s', rules, deny: [{ ip: '192.0.2.1' }] })
    const stop = instrument(limiter, { meter: new MeterProvider({ readers: [reader] }).getMeter('test') })
    async function points(name) {
      const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0]
      const { dataPoints } = metrics.find(({ descriptor }) => descriptor.name === name)
      return Object.fromEntries(
        dataPoints.map(({ attributes, value }) => [Object.values(attributes).join(), value]),
      )
    }

    await passes(limiter, 5, 'secret-client')
    await limiter.consume({ ip: '192.0.2.1' })
    expect(await points('headgate.breaker.open')).toEqual({ '': 0 })
    await own.kill()
    await passes(limiter, 7, 'other')
    expect(await points('headgate.decisions')).toEqual({
      'api,allowed,false': 2,
      'api,denied,false': 3,
      'trial,dry-run-allowed,false': 1,
      'trial,dry-run-denied,false': 4,
      ',forbidden,false': 1,
      ',allowed,true': 7,
    })
    expect((await points('headgate.redis.duration'))[''].count).toBeGreaterThan(0)
    expect(await points('headgate.breaker.open')).toEqual({ '': 1 })
    await own.start()
    await until(async () => (await points('headgate.breaker.open'))[''] === 0)
    stop()
  })

  test('show an outage that began before they did', async () => {
    const own = await startRedis()
    onTestFinished(() => own.stop())
    const limiter = limiterOf({ redis: own.url, timeout: '1s', rules })
    await own.kill()
    expect((await limiter.consume('a')).degraded).toBe(true)

    const reader = new OnDemand()
    onTestFinished(instrument(limiter, { meter: new MeterProvider({ readers: [reader] }).getMeter('test') }))
    async function isOpen() {
      const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0]
      return metrics.find(({ descriptor }) => descriptor.name === 'headgate.breaker.open').dataPoints[0].value
    }
    expect(await isOpen()).toBe(1)
    await own.start()
    await until(async () => (await isOpen()) === 0)
    const late = vi.fn()
    limiter.on('degraded', late)
    expect(late).not.toHaveBeenCalled()
  })
})

describe('top', () => {
  test('adds up all servers, with dry runs and remembered denials, and is written in the background', async () => {
    // A new minute would have the last one's rejections written at once.
    await expect.poll(() => new Date().getSeconds(), { timeout: 5000 }).toBeLessThan(58)
    const [one, two] = [1, 2].map(() => limiterOf({ redis: server.url, prefix: 'both', rules }))
    for (let i = 0; i < 12; i++) await one.consume('heavy')
    await passes(two, 20, 'heavy')
    await passes(two, 3, 'light')
    expect(await server.call('KEYS', 'both:{top}*@*')).toEqual([])
    await expect
      .poll(() => one.top({ rule: 'api' }), { timeout: 5000, interval: 200 })
      .toEqual([
        { rule: 'api', key: 'heavy', rejections: 30 },
        { rule: 'api', key: 'light', rejections: 1 },
      ])
    expect(await two.top({ count: 1 })).toEqual([
      { rule: 'trial', key: 'heavy', rejections: 31, dryRun: true },
    ])
    // In one script, where no key can expire between being listed and being asked: one lives for only 100 ms.
    const script =
      "local r = {} for i, k in ipairs(redis.call('KEYS', 'both:*')) do r[i] = { k, redis.call('PTTL', k) } end return r"
    const lives = await server.call('EVAL', script, 0)
    expect(lives.length).toBeGreaterThan(0)
    for (const [key, ms] of lives) expect(ms).toBeGreaterThan(key.endsWith('merging') ? -1 : 0)
  })

  test('a record from which clients were left out stays marked when it is merged', () => {
    expect(merged('2 ann\n+\n', '1 ann\n')).toBe('3 ann\n+\n')
    expect(merged('2 ann\n', '1 ann\n+\n')).toBe('3 ann\n+\n')
    expect(merged('2 ann\n', '1 ann\n')).toBe('3 ann\n')
  })

  test('forgets after a few minutes', async () => {
    let now = 0
    const limiter = limiterOf({ limit: 1, window: '1h', clock: () => now })
    await passes(limiter, 4)
    now = 5 * 60_000
    expect(await limiter.top()).toEqual([{ rule: 'default', key: 'a', rejections: 3 }])
    now = 6 * 60_000
    expect(await limiter.top()).toEqual([])
  })

  test('finds the heavy client in a flood of a million distinct keys, in bounded memory', async () => {
    // Counting in process keeps the test quick; the rejections still go to Redis.
    const limiter = limiterOf({ redis: server.url, prefix: 'flood', limit: 0, scope: 'local' })
    for (let i = 0; i < 1_000_000; i++) {
      await limiter.consume(i % 500 === 0 ? 'heavy' : `key ${i}`)
      if (i % 100_000 === 0) await limiter.top()
    }
    expect((await limiter.top())[0]).toEqual({ rule: 'default', key: 'heavy', rejections: 2000 })
    for (const key of await server.call('KEYS', 'flood:*')) {
      expect(await server.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)).toBeLessThan(100_000)
    }
  })

  test('rejects when Redis is down', async () => {
    const own = await startRedis()
    await own.stop()
    await expect(limiterOf({ redis: own.url }).top()).rejects.toThrow('cannot read the rejections from Redis')
  })
})
