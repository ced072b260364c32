import { Cluster } from 'ioredis'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { createLimiter } from '../../src/index.js'
import { runCommand, scratchFiles } from '../support/command.js'
import { startCluster, startRedis } from '../support/redis.js'
import { passes } from '../support/stores.js'

const write = scratchFiles()
const policy = {
  rules: {
    perUser: { by: 'user', limit: 2, window: '1h', overrides: [{ when: { plan: 'pro' }, limit: 20 }] },
    perPair: { by: ['user', 'ip'], limit: 50, window: '1h' },
  },
}
const file = write(policy)

let server
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

const headgate = (args, redis = server.url) => runCommand(args, { redis })
const json = async (args, url?) => JSON.parse((await headgate([...args, '--json'], url)).stdout)

function limiterOf(options) {
  const limiter = createLimiter({ redis: server.url, timeout: '10s', ...options })
  onTestFinished(() => limiter.close())
  return limiter
}

test('checks, pushes and shows a policy', async () => {
  expect(await headgate(['policy', 'check', file], '')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('must supply plan, user'),
  })
  expect(await headgate(['policy', 'show'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no policy is published'),
  })
  expect(await json(['policy', 'push', file])).toEqual({ version: 1 })
  expect(await json(['policy', 'show'])).toEqual({ version: 1, policy })

  const bad = write('rules:\n  a: { limit: 1, window: 60 }\n')
  expect(await headgate(['policy', 'push', bad])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('rules.a.window is 60'),
  })
  expect(JSON.parse((await headgate(['policy', 'show'])).stdout)).toEqual(policy)

  const changed = { rules: { ...policy.rules, perPair: { ...policy.rules.perPair, window: '2h' } } }
  expect((await headgate(['policy', 'push', write(changed)])).stdout).toMatch(
    /counts start afresh under perPair: /,
  )
})

test('inspects, blocks and resets a client by its attributes', async () => {
  const limiter = limiterOf({ prefix: 'attributes', ...policy })
  const alice = { user: 'alice', ip: '2001:db8::1' }
  const flags = ['--prefix', 'attributes', '--policy', file]
  await passes(limiter, 2, alice)
  expect(await json(['inspect', 'user=alice', 'ip=2001:db8::2', ...flags])).toMatchObject([
    { rule: 'perUser', key: 'alice', state: 'limited', limit: 2, remaining: 0, assumesNo: ['plan'] },
    { rule: 'perPair', key: 'alice|2001:db8::', state: 'ok', remaining: 48 },
  ])
  expect((await headgate(['inspect', 'user=alice', 'plan=pro', ...flags])).stdout).toMatch(
    /perUser +alice +ok +20 +18/,
  )

  expect((await headgate(['reset', 'user=alice', 'ip=::1', ...flags])).code).toBe(2)
  const range = await headgate([
    'block',
    'user=alice',
    'ip=10.0.0.0/8',
    '--for',
    '1h',
    '--rule',
    'perPair',
    ...flags,
  ])
  expect(range).toMatchObject({ code: 2, stderr: expect.stringContaining('add it to `deny`') })
  expect((await headgate(['reset', 'alice', ...flags])).stdout).toBe('alice is reset under perUser.\n')
  expect((await limiter.peek(alice)).remaining).toBe(2)
  await headgate(['block', 'alice|2001:db8::', '--for', '15m', ...flags])
  expect(await limiter.peek(alice)).toMatchObject({ reason: 'blocked', rule: 'perPair' })
})

test('acts on a key from top, under a rule that exists only in code, and prints it as text', async () => {
  const limiter = limiterOf({ prefix: 'code', limit: 1, window: '1h' })
  const hostile = '\x1b[2Jevil\u202e\n|%'
  await passes(limiter, 4, hostile)
  await limiter.top()
  const [plain, asJson] = await Promise.all(
    [[], ['--json']].map((more) => headgate(['top', '--prefix', 'code', ...more])),
  )
  expect(plain.stdout).toMatch(/^REJECTIONS +RULE +KEY\n +3 +default +%001b\[2Jevil%202e%000a%007c%0025\n$/)
  expect(asJson.stdout).toMatch(/^[\n -~]+$/)
  await headgate(['reset', JSON.parse(asJson.stdout)[0].key, '--prefix', 'code'])
  expect((await limiter.peek(hostile)).remaining).toBe(1)
})

test('works on a Cluster, given any node', async () => {
  const cluster = await startCluster()
  onTestFinished(() => cluster.stop())
  const redis = new Cluster(cluster.nodes.map(({ host, port }) => ({ host, port })))
  onTestFinished(() => redis.disconnect())
  const limiter = limiterOf({ redis, limit: 1, window: '1h' })
  await passes(limiter, 3)
  await limiter.top()
  expect(await json(['inspect', 'a'], cluster.nodes[1].url)).toMatchObject([{ key: 'a', state: 'limited' }])
})

describe.concurrent('failures', () => {
  test.for([['top'], ['reset', 'a'], ['policy', 'push', file]])(
    '%s fails when Redis is out of reach',
    async (args, { expect }) => {
      const gone = await startRedis()
      await gone.stop()
      expect(await headgate(args, gone.url)).toEqual({
        code: 1,
        stdout: '',
        stderr: expect.stringMatching(/cannot reach Redis: .*ECONNREFUSED/),
      })
    },
  )

  test('a frozen Redis, and one that refuses writes, are errors too', async ({ expect }) => {
    const own = await startRedis(['--maxmemory', 1])
    const blocked = await headgate(['block', 'a', '--for', '1m', '--policy', file], own.url)
    own.freeze()
    const frozen = await headgate(['top'], own.url)
    await own.stop()
    expect([blocked, frozen]).toMatchObject([
      { code: 1, stderr: expect.stringContaining('out of memory') },
      { code: 1 },
    ])
  })

  test.for([
    [],
    ['tops'],
    ['top', '--for', '1m'],
    ['top', '--count', 'all'],
    ['inspect'],
    ['block', 'a'],
    ['reset', '--all'],
    ['reset', '', '--all'],
    ['top', '--redis', 'x'],
  ])('wrong usage exits with 2 (%#)', async (args, { expect }) => {
    expect(await headgate(args)).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining('--help'),
    })
  })

  test('--help exits with 0', async ({ expect }) => {
    expect(await headgate(['--help'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('policy push <file>'),
    })
  })
})
