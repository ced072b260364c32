import { cpSync, readdirSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { build } from 'esbuild'
import { beforeAll, describe, expect, inject, onTestFinished } from 'vitest'
import { install, locked } from '../package/consumer.js'
import { spawnProgram } from '../support/example.js'
import { test } from '../support/rig.js'
import { until } from '../support/until.js'

const HERE = 'test/runtimes'
/** None of these programs is to report to its maker, or look for updates. */
const OFFLINE = {
  DO_NOT_TRACK: '1',
  DENO_NO_UPDATE_CHECK: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  NEXT_IGNORE_INCORRECT_LOCKFILE: '1',
}

/** npm has installed this platform's build, as the first package of its maker's scope. */
function programOf(scope, path) {
  const packages = resolve(HERE, 'node_modules', scope)
  return join(packages, readdirSync(packages).sort()[0], path)
}

let folder
beforeAll(async () => {
  const next = ['next', 'react', 'react-dom'].map((name) => locked(name, name, HERE))
  folder = await install(inject('packed').tarball, locked('hono'), ...next)
  cpSync(join(HERE, 'apps'), folder, { recursive: true })
})

function launch([program, ...args], env = {}) {
  const child = spawnProgram(program, args, { ...OFFLINE, ...env }, folder)
  onTestFinished(async () => void (await child.stop()))
  return child
}

async function urlOf(child) {
  const [, port] = await child.waitFor(/(?:127\.0\.0\.1:|"port":)(\d+)\D/)
  return `http://127.0.0.1:${port}`
}

/** Sends three requests from one client, each to the next of `urls`. */
async function expectTwoToPass(urls, ip = '127.0.0.1') {
  const send = (i) =>
    fetch(urls[i % urls.length], { headers: { 'x-real-ip': ip, 'x-forwarded-for': `192.0.2.${i}` } })
  for (const [i, remaining] of [1, 0].entries()) {
    const response = await send(i)
    expect(response.headers.get('x-ratelimit-remaining')).toBe(String(remaining))
    expect(await response.json()).toMatchObject({
      allowed: true,
      remaining,
      degraded: false,
      subject: { ip },
    })
  }
  const refusal = await send(2)
  expect([refusal.status, await refusal.json()]).toMatchObject([429, { rule: 'api' }])
  expect(Number(refusal.headers.get('retry-after'))).toBeGreaterThan(3500)
}

async function expectSlotUntilClientLeaves(url) {
  const reader = (await fetch(url)).body.getReader()
  expect(Buffer.from((await reader.read()).value).toString()).toBe('first')
  expect((await fetch(url)).status).toBe(429)
  await reader.cancel()
  await until(async () => (await fetch(url)).ok)
}

describe.each([
  ['Bun', [programOf('@oven', 'bin/bun'), '--no-install', 'server.js']],
  [
    'Deno',
    [programOf('@deno', 'deno'), 'run', '--cached-only', '--allow-net=127.0.0.1', '--allow-env', 'server.js'],
  ],
])('on %s', (_, command) => {
  describe.each(['fetch', 'hono'])('headgate/%s', (ADAPTER) => {
    test('limits in process', async () => {
      await expectTwoToPass([await urlOf(launch(command, { ADAPTER }))])
    })

    test('shares counts between two servers on Redis', async ({ rig }) => {
      const env = { ADAPTER, REDIS_URL: (await rig.redis()).url }
      await expectTwoToPass(await Promise.all([launch(command, env), launch(command, env)].map(urlOf)))
    })
  })

  test('a stream holds its slot until its client leaves', async ({ rig }) => {
    const url = await urlOf(launch(command, { REDIS_URL: (await rig.redis()).url }))
    await expectSlotUntilClientLeaves(`${url}/stream`)
  })
})

test('a Next.js route handler is limited, in process and on Redis, and its stream holds a slot', async ({
  rig,
}) => {
  const redis = await rig.redis()
  const next = (...args) =>
    launch([process.execPath, 'node_modules/next/dist/bin/next', ...args], {
      REDIS_URL: redis.url,
      NODE_ENV: 'production',
    })
  const building = next('build')
  expect(await building.exited, building.output()).toBe(0)
  expect(building.output()).not.toMatch(/warning|headgate/i)

  const url = await urlOf(next('start', '--hostname', '127.0.0.1', '--port', '0'))
  await expectTwoToPass([`${url}/process`], '203.0.113.1')
  await expectTwoToPass([`${url}/redis`], '203.0.113.2')
  expect(await redis.call('KEYS', 'hg:*=203.0.113.*')).toEqual([expect.stringContaining('203.0.113.2')])
  await expectSlotUntilClientLeaves(`${url}/stream`)
})

describe('on workerd', () => {
  async function serve(redis) {
    await build({
      entryPoints: [join(folder, 'worker.js')],
      outfile: join(folder, 'worker.bundle.js'),
      bundle: true,
      format: 'esm',
      platform: 'node',
      conditions: ['workerd'],
      define: { 'globalThis.REDIS': JSON.stringify(redis) },
    })
    return launch([programOf('@cloudflare', 'bin/workerd'), 'serve', 'workerd.capnp', '--control-fd=1'])
  }

  test('it limits in process', async () => {
    await expectTwoToPass([await urlOf(await serve(false))], '203.0.113.1')
  })

  test('a worker with Redis does not start, and is told why', async ({ rig }) => {
    const worker = await serve((await rig.redis()).url)
    expect(await worker.exited).toBe(1)
    expect(worker.output()).toMatch(/on Cloudflare Workers \(workerd\).*Redis cannot be used/)
  })
})
