// Quotas as they are deployed: built, bundled, written in files, and in an outage.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { Ajv } from 'ajv'
import { build } from 'esbuild'
import { load } from 'js-yaml'
import { expect } from 'vitest'
import { createLimiter } from '../src/index.js'
import { fromFile } from '../src/policy.js'
import { scratchFiles } from './support/command.js'
import { runExample } from './support/example.js'
import { test } from './support/rig.js'

const write = scratchFiles()

test.for(['import', 'require'])(
  'by %s, only a zone other than UTC loads the time-zone library',
  async (form) => {
    expect((await runExample('test/support/processes/zones.cjs', {}, [form])).output).toBe(
      '24 false\n18.5 true\n',
    )
  },
)

test('zones work in a bundle that has no node_modules beside it', async () => {
  const outfile = write('', 'app.cjs')
  const contents = `import { createLimiter } from 'headgate'
    createLimiter({ window: 'day', timeZone: 'Asia/Kolkata', clock: () => 0 }).consume('a').then(({ resetMs }) => console.log(String(resetMs)))`
  await build({ stdin: { contents, resolveDir: '.' }, bundle: true, platform: 'node', outfile })
  expect(execFileSync(process.execPath, [outfile], { encoding: 'utf8' })).toBe('66600000\n')
})

test('without Redis, a worker of node:cluster or pm2 is warned, in any environment', async () => {
  const warned = async (env) =>
    (await runExample('test/support/processes/worker.js', { NODE_ENV: 'development', ...env })).output.match(
      /^.*?(?=:)/gm,
    )
  expect(await Promise.all([warned({}), warned({ pm_id: '0' })])).toEqual([
    ['worker undefined'],
    ['primary undefined', 'worker undefined'],
  ])
})

test('a policy file can hold all of it, and the JSON Schema agrees', async ({ rig }) => {
  const text = `
    rules:
      tokens:
        by: user
        limit: { from: quota }
        window: week
        anchor: 2026-01-07
        timeZone: { from: zone }
        unit: tokens
        notifyAt: [0.8, 1]
        ipv4Prefix: 24
    routes:
      chat.complete: { cost: { tokens: 40 } }`
  const isValid = new Ajv({ strict: false }).compile(
    JSON.parse(readFileSync('dist/policy.schema.json', 'utf8')),
  )
  expect(
    [text, text.replace('0.8', '80'), text.replace('from: zone', 'form: zone')].map((each) =>
      isValid(load(each)),
    ),
  ).toEqual([true, false, false])

  const file = write(text, 'limits.yaml')
  const limiter = createLimiter({ policy: fromFile(file), clock: () => Date.UTC(2026, 0, 13) })
  rig.defer(() => limiter.close())
  const subject = { user: 'ada', quota: 100, zone: 'Asia/Tokyo', endpoint: 'chat.complete' }
  expect(await limiter.consume(subject)).toMatchObject({ remaining: 60, resetMs: 15 * 3_600_000 })
})

test('while Redis is down, usage rejects, and what is counted in process crosses no threshold', async ({
  rig,
}) => {
  const server = await rig.redis()
  const limiter = rig.limiter({
    redis: server.url,
    limit: 2,
    window: 'year',
    notifyAt: [1],
    onStoreError: 'local',
  })
  const events = []
  limiter.on('threshold', (event) => events.push(event))
  await server.kill()
  expect(await limiter.consume('a', { cost: 2 })).toMatchObject({
    allowed: true,
    degraded: true,
    remaining: 0,
  })
  await expect(limiter.usage('a')).rejects.toThrow('Redis is down')
  expect(events).toEqual([])
})
