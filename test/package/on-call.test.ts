// The three jobs that docs/monitoring.md opens with, done with the installed command against the installed examples.
import { readFileSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from 'vitest'
import { startExample } from '../support/example.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'
import { install, locked } from './consumer.js'
import { run } from './run.js'

let folder
let redis
beforeAll(async () => {
  ;[folder, redis] = await Promise.all([install(inject('packed').tarball, locked('express')), startRedis()])
})
afterAll(() => redis.stop())

const example = (path) => join(folder, 'node_modules/headgate/examples', path)
const headgate = (...args) =>
  run(folder, join(folder, 'node_modules/.bin/headgate'), ...args, '--redis', redis.url)
const json = async (...args) => JSON.parse(await headgate(...args, '--json'))

async function start(path, env = {}) {
  const app = await startExample(example(path), { REDIS_URL: redis.url, ...env })
  onTestFinished(async () => void (await app.stop()))
  return app
}

/** Resolves with the status. Every address in 127.0.0.0/8 is this machine. */
function logIn(app, account, password, localAddress = '127.0.0.1') {
  return new Promise((resolve, reject) => {
    const options = { method: 'POST', localAddress, headers: { 'content-type': 'application/json' } }
    request(`${app.url}/login`, options, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end(JSON.stringify({ account, password }))
  })
}

test('finds and unlocks an account that is locked at three addresses', async () => {
  const app = await start('login-guard.js')
  const addresses = ['127.0.0.2', '127.0.0.3', '127.0.0.4']
  // Five wrong passwords start a lockout, though no request has been rejected yet.
  for (const from of addresses)
    for (let i = 0; i < 5; i++) expect(await logIn(app, 'demo', 'guess', from)).toBe(401)
  for (let i = 0; i < 5; i++) await logIn(app, 'mallory', 'guess')

  const keys = async () => (await json('blocked')).map(({ key }) => key).sort()
  expect(await keys()).toEqual([...addresses.map((from) => `demo|${from}`), 'mallory|127.0.0.1'])
  expect(
    (await headgate('inspect', 'account=demo')).match(/login +demo\|127\.0\.0\.\d +blocked/g),
  ).toHaveLength(3)
  expect(await headgate('reset', 'account=demo', '--all')).toBe('Reset 3 keys.\n')
  expect(await keys()).toEqual(['mallory|127.0.0.1'])
  for (const from of addresses) expect(await logIn(app, 'demo', 'open sesame', from)).toBe(200)
})

test('explains a rejection from an hour ago', async () => {
  const anHourAgo = Date.now() - 3_600_000
  // The history goes by the app's clock, so this app stands still an hour in the past.
  const app = await start('login-guard.js', {
    NODE_OPTIONS: `--import=data:text/javascript,Date.now=()=>${anHourAgo}`,
  })
  for (let i = 0; i < 7; i++) await logIn(app, 'carol', 'guess')
  await expect
    .poll(() => json('top', '--since', '2h'), { timeout: 10_000, interval: 500 })
    .toEqual([{ rule: 'login', key: 'carol|127.0.0.1', rejections: 2 }])
  await app.stop()

  expect(await json('top')).toEqual([])
  expect(await headgate('history', 'account=carol')).toBe(`MINUTE (UTC)      REJECTIONS  RULE   KEY
${new Date(anHourAgo).toISOString().slice(0, 16).replace('T', ' ')}           2  login  carol|127.0.0.1

login allows 5 failures per 1h by account and ip, then locks out for 15m, 1h, 1d.
`)
})

test("replays an app's log, and denies the same requests as the app did", async () => {
  const log = join(folder, 'access.jsonl')
  const app = await start('multi-tenant/express.js', { ACCESS_LOG: log })
  const callers = {
    'acme-1': 'acme-1',
    'initech-1': 'initech-1',
    'globex-1': 'globex-1',
    stranger: '~127.0.0.1',
  }
  const denied = {}
  for (let i = 0; i < 50; i++) {
    for (const [apiKey, key] of Object.entries(callers)) {
      const [method, path] =
        i % 7 === 3 ? ['POST', '/export'] : ['GET', i % 5 ? '/reports?page=2' : '/health']
      const response = await fetch(app.url + path, { method, headers: { 'x-api-key': apiKey } })
      await response.arrayBuffer()
      if (response.status === 429) denied[key] = (denied[key] ?? 0) + 1
    }
  }
  await until(() => readFileSync(log, 'utf8').split('\n').length > 200)

  const { requests, skipped, rules } = await json(
    'replay',
    log,
    '--policy',
    example('multi-tenant/policy.yaml'),
  )
  expect({ requests, skipped }).toEqual({ requests: 200, skipped: 0 })
  expect(Object.keys(denied)).toHaveLength(3)
  expect(Object.fromEntries(rules.flatMap(({ top }) => top.map((each) => [each.key, each.denied])))).toEqual(
    denied,
  )
})
