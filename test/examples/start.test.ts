import { exec } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { runExample, startExample } from '../support/example.js'
import { startRedis } from '../support/redis.js'

async function start(env = {}) {
  const example = await startExample('examples/start.js', env)
  onTestFinished(async () => void (await example.stop()))
  return example
}

async function pasteCurlLine(example) {
  const [, line] = await example.waitFor(/(curl .*)\n/)
  const { stdout } = await promisify(exec)(line, { env: { ...process.env, no_proxy: '127.0.0.1' } })
  const statuses = [...stdout.matchAll(/^HTTP\/1\.1 (\d+)/gm)].map(([, status]) => Number(status))
  return { statuses, stdout }
}

test('the printed curl line shows five answers and then a 429', async () => {
  const example = await start()
  const { statuses, stdout } = await pasteCurlLine(example)
  expect(statuses).toEqual([200, 200, 200, 200, 200, 429])
  expect(stdout).toMatch(/^retry-after: \d+/im)
  expect(example.output()).toContain('counted in process')
})

test('with REDIS_URL, two processes share the limit', async () => {
  const redis = await startRedis()
  onTestFinished(async () => void (await redis.stop()))
  const [first, second] = await Promise.all([
    start({ REDIS_URL: redis.url }),
    start({ REDIS_URL: redis.url }),
  ])
  const { statuses, stdout } = await pasteCurlLine(first)
  expect(statuses).toEqual([200, 200, 200, 200, 200, 429])
  expect(stdout.match(/"degraded":false/g)).toHaveLength(5)
  expect((await fetch(`${second.url}/api/hello`)).status).toBe(429)
  expect(first.output()).toContain('counted in Redis')
})

test('the simulator is served at /, even to a client over the limit', async () => {
  const example = await start()
  await pasteCurlLine(example)
  const files = { '/': 'text/html', '/main.js': 'text/javascript', '/style.css': 'text/css' }
  for (const [path, type] of Object.entries(files)) {
    const { status, headers } = await fetch(example.url + path)
    expect([status, headers.get('x-ratelimit-limit')]).toEqual([200, null])
    expect(headers.get('content-type')).toContain(type)
  }
})

test('a PORT that is taken, or is no port, ends it with the mend', async () => {
  const { port } = new URL((await start()).url)
  expect(await runExample('examples/start.js', { PORT: port })).toEqual({
    code: 1,
    output: expect.stringContaining('PORT=0 npm start'),
  })
  expect(await runExample('examples/start.js', { PORT: 'http' })).toEqual({
    code: 1,
    output: expect.stringContaining("PORT is 'http'"),
  })
})
