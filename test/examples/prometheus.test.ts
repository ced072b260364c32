import { expect, onTestFinished, test } from 'vitest'
import { startExample } from '../support/example.js'
import { startRedis } from '../support/redis.js'

test('a scrape shows the decisions of each rule, the latency of Redis and the breaker', async () => {
  const redis = await startRedis()
  onTestFinished(() => redis.stop())
  const { url, stop } = await startExample('examples/prometheus.js', { REDIS_URL: redis.url })
  onTestFinished(async () => void (await stop()))
  for (let i = 0; i < 5; i++) expect((await fetch(`${url}/hello`)).status).toBe(200)
  expect((await fetch(`${url}/hello`)).status).toBe(429)

  const scrape = await (await fetch(`${url}/metrics`)).text()
  const series = /^headgate_decisions_total\{rule="(\w+)",outcome="([\w-]+)",degraded="(\w+)".*\} (\d+)$/gm
  expect([...scrape.matchAll(series)].map((match) => match.slice(1).join(' '))).toEqual([
    'perIp allowed false 5',
    'perIp denied false 1',
    'tighter dry-run-allowed false 2',
    'tighter dry-run-denied false 4',
  ])
  expect(scrape).toMatch(/^headgate_redis_duration\w*_count(\{.*\})? 6$/m)
  expect(scrape).toMatch(/^headgate_breaker_open(\{.*\})? 0$/m)
  expect(scrape).not.toContain('127.0.0.1')
})
