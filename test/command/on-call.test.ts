// The commands are called in this process, which is much quicker than starting one for each.
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { parseCommandLine } from '../../src/cli/arguments.js'
import { resetAll } from '../../src/cli/changes.js'
import { clientCommand } from '../../src/cli/client-commands.js'
import { withContext } from '../../src/cli/context.js'
import { doctor } from '../../src/cli/doctor.js'
import { createLimiter } from '../../src/index.js'
import rateLimit from '../../src/node.js'
import { Conditions } from '../../src/policy/conditions.js'
import { runCommand, scratchFiles } from '../support/command.js'
import { startRedis, startSlotEnforcing } from '../support/redis.js'
import { passes } from '../support/stores.js'

const file = scratchFiles()

let server
beforeAll(async () => {
  server = await startRedis()
})
afterAll(() => server.stop())

let prefixes = 0
/** A limiter, and the command pointed at its keys. */
function setUp(options) {
  const prefix = `p${prefixes++}`
  const limiter = createLimiter({ redis: server.url, prefix, timeout: '10s', ...options })
  onTestFinished(() => limiter.close())
  async function headgate(...args) {
    // Writes the rejections that are waiting.
    await limiter.top()
    const { command, operands, flags } = parseCommandLine([
      ...args,
      '--redis',
      server.url,
      '--prefix',
      prefix,
    ])
    const { data, lines, notes } = await clientCommand(command, operands, flags)
    // biome-ignore lint/suspicious/noExplicitAny: each command has data of its own
    return { data: data as any, text: lines.join('\n'), notes: notes.join('\n') }
  }
  return { limiter, headgate, prefix }
}

const login = { by: ['account', 'ip'], limit: 1, window: '1h', blockFor: '15m' }
const perAccount = { by: 'account', limit: 100, window: '1h' }

describe('inspect', () => {
  test('shows what was used under a limit function, and no limit', async () => {
    const { limiter, headgate } = setUp({
      rules: { api: { by: 'user', limit: ({ quota }) => quota, window: '1h' } },
    })
    await passes(limiter, 3, { user: 'small', quota: 2 })
    await passes(limiter, 5, { user: 'large', quota: 100 })
    const { data, text, notes } = await headgate('inspect', 'user=large')
    expect(data).toEqual([
      { rule: 'api', key: 'large', state: 'unknown', used: 5, window: '1h', resetMs: expect.any(Number) },
    ])
    expect(text).toMatch(/api +large +unknown +unknown +5 +1h/)
    expect(notes).toContain('The limit of api is unknown')
    expect((await headgate('inspect', 'usr=large')).notes).toContain(
      'attributes are user, ip, endpoint, method.',
    )
  })

  test("takes a caller's quota from the command line, and rules names it and the unit", async () => {
    const calls = { by: 'user', limit: { from: 'quota' }, window: '1h' }
    const llm = { by: 'user', unit: 'tokens', limit: 1000, window: '1h' }
    const { limiter, headgate } = setUp({ rules: { calls, llm } })
    await passes(limiter, 3, { user: 'a', quota: 3 })
    const inspect = (...more) => headgate('inspect', 'user=a', ...more, '--rule', 'calls')
    expect(await inspect()).toMatchObject({
      data: [{ state: 'unknown', used: 3 }],
      notes: expect.stringContaining('add quota=…'),
    })
    expect((await inspect('quota=3')).data).toMatchObject([{ state: 'limited', limit: 3, remaining: 0 }])
    expect((await inspect('quota=5')).data).toMatchObject([{ state: 'ok', limit: 5, remaining: 2 }])
    await expect(inspect('quota=5k')).rejects.toThrow("quota is '5k'")
    expect((await headgate('rules')).text).toMatch(/the caller's quota per 1h.*\n.*1,000 tokens per 1h/)
    expect((await headgate('top', '--since', '2h', '--rule', 'none')).notes).toBe('')
  })

  test('shows whole what the app reveals, also under a policy file', async () => {
    const tenant = '0b9f6c1e-0000-4000-8000-000000000001'
    const rules = { api: { by: 'tenant', limit: 5, window: '1h' } }
    const { limiter, headgate } = setUp({ rules, reveal: ['tenant'] })
    await limiter.consume({ tenant })
    const { data } = await headgate('inspect', `tenant=${tenant}`, '--policy', file({ rules }))
    expect(data).toMatchObject([{ key: tenant, used: 1 }])
  })

  test('finds lockouts by part of their key, and names the rules that it leaves out', async () => {
    const perIp = { by: 'ip', limit: 100, window: '1h' }
    const { limiter, headgate } = setUp({
      rules: { login, perAccount, perIp, here: { ...perAccount, scope: 'local' } },
    })
    await passes(limiter, 2, { account: 'carol', ip: '10.0.0.1' })
    await passes(limiter, 2, { account: 'carola', ip: '10.0.0.1' })
    for (const client of ['account=carol', 'carol']) {
      expect(await headgate('inspect', client)).toMatchObject({
        data: [
          { rule: 'perAccount', state: 'ok', used: 1 },
          { rule: 'login', key: 'carol|10.0.0.1', state: 'blocked' },
        ],
        notes: expect.stringMatching(/perIp counts by ip.*\n.*its own counts: here/),
      })
    }
  })

  test('applies the overrides of a rule in code, and says what it had to assume', async () => {
    const overrides = [
      { when: { account: 'vip' }, limit: 'unlimited' },
      { when: { plan: 'pro' }, limit: 9, window: '1d' },
    ]
    const { limiter, headgate } = setUp({ rules: { api: { ...perAccount, overrides } } })
    await passes(limiter, 4, { account: 'a', plan: 'pro' })
    expect((await headgate('inspect', 'account=a', 'plan=pro')).text).toMatch(/api +a +ok +9 +5 +4 +1d/)
    expect((await headgate('inspect', 'a')).text).toContain('ok (if no plan)')
    expect((await headgate('inspect', 'vip')).data).toEqual([{ rule: 'api', key: 'vip', state: 'unlimited' }])
  })

  test('marks a dry run for a caller who is unlimited too', async () => {
    const overrides = [{ when: { account: 'vip' }, limit: 'unlimited' }]
    const { limiter, headgate } = setUp({ rules: { api: { ...perAccount, overrides, dryRun: true } } })
    await passes(limiter, 1, { account: 'a' })
    expect((await headgate('inspect', 'vip')).data).toEqual([
      { rule: 'api', key: 'vip', state: 'unlimited', dryRun: true },
    ])
  })

  test('does not take a masked value for one that no override names', async () => {
    const account = 'demo_0123456789abcdefghij'
    const overrides = [{ when: { account }, limit: 1000 }]
    const { limiter, headgate } = setUp({ rules: { api: { ...perAccount, overrides } } })
    await limiter.consume({ account })
    const [whole] = (await headgate('inspect', `account=${account}`)).data
    expect(whole).toMatchObject({ limit: 1000, used: 1, key: expect.stringContaining('#') })
    const { data, notes } = await headgate('inspect', `account=${whole.key}`)
    expect(data).toMatchObject([{ used: 1, assumesNo: ['account'] }])
    expect(notes).toContain('give account=… in full')
  })

  test('compiles an override once, and tries it once for each client', async () => {
    const overrides = ['x', 'y'].map((account) => ({ when: { account }, limit: 9 }))
    const { limiter, headgate } = setUp({ rules: { login: { ...login, overrides } } })
    for (const account of ['a', 'b', 'c']) await limiter.consume({ account, ip: '10.0.0.1' })
    const matches = vi.spyOn(Conditions.prototype, 'firstMatch')
    onTestFinished(() => matches.mockRestore())
    expect((await headgate('inspect', 'ip=10.0.0.1')).data).toMatchObject(Array(3).fill({ limit: 1 }))
    expect([new Set(matches.mock.contexts).size, matches.mock.calls.length]).toEqual([2, 6])
  })
})

describe('a published policy that servers ignore', () => {
  const publish = (prefix, document) =>
    server.call('HSET', `${prefix}:policy`, 'version', 2, 'digest', 'other', 'document', document)

  test.for(['{"rules":{"api":{}}}', '{"rules'])('leaves the rules that they use: %s', async (document) => {
    const { limiter, headgate, prefix } = setUp({ rules: { perAccount } })
    await limiter.consume({ account: 'a' })
    await publish(prefix, document)
    const notes = expect.stringContaining('version 2 of the published policy is bad')
    expect(await headgate('block', 'a', '--for', '1h')).toMatchObject({ notes })
    expect(await limiter.consume({ account: 'a' })).toMatchObject({ reason: 'blocked', degraded: false })
    for (const list of ['blocked', 'top'])
      expect(await headgate(list)).toMatchObject({ data: [{ key: 'a' }], notes })
    expect(await headgate('reset', 'a')).toMatchObject({ notes })
    expect(await limiter.peek({ account: 'a' })).toMatchObject({ allowed: true, degraded: false })
    await expect(headgate('blocked', '--policy', file(document))).rejects.toThrow()
  })

  test('is the error, if they have described none', async () => {
    const { headgate, prefix } = setUp({ rules: { perAccount } })
    await publish(prefix, '{"rules":{"api":{}}}')
    await expect(headgate('blocked')).rejects.toThrow(/version 2 .*rules.api.limit is missing/)
  })
})

describe('block reaches the network that the app counts an address in', () => {
  const hourly = { limit: 5, window: '1h' }
  const blocked = { reason: 'blocked', degraded: false }

  test('where createLimiter has a prefix and no `by`', async () => {
    const { limiter, headgate } = setUp({ name: 'api', ...hourly, ipv6Prefix: 56 })
    await limiter.consume('2001:db8::1')
    await headgate('block', '2001:db8::1', '--for', '1h')
    expect(await limiter.consume('2001:db8::2')).toMatchObject(blocked)
  })

  test('under a policy whose rule has no `by`, on HTTP', async () => {
    const rules = { api: hourly }
    const { headgate, prefix } = setUp({ rules })
    const { limiter } = rateLimit({ redis: server.url, prefix, timeout: '10s', rules })
    onTestFinished(() => limiter.close())
    await limiter.consume({ ip: '2001:db8::1' })
    await headgate('block', '2001:db8::1', '--for', '1h', '--policy', file({ rules }))
    expect(await limiter.consume({ ip: '2001:db8::2' })).toMatchObject(blocked)
  })

  test.for([
    ['its own prefix', {}, { ipv4Prefix: 24 }],
    ['no prefix, beside one that has', { ipv4Prefix: 24 }, {}],
  ] as const)('under a rule that no server has used yet, with %s', async ([, old, added]) => {
    const rules = { old: { by: 'ip', ...hourly, ...old } }
    const next = { rules: { ...rules, added: { by: 'ip', ...hourly, ...added } } }
    const { limiter, headgate } = setUp({ rules })
    await limiter.consume({ ip: '203.0.113.9' })
    await headgate('block', 'ip=203.0.113.9', '--for', '1h', '--rule', 'added', '--policy', file(next))
    limiter.setPolicy(next)
    expect(await limiter.consume({ ip: '203.0.113.9' })).toMatchObject(blocked)
  })
})

test('every list marks a dry run', async () => {
  const { limiter, headgate } = setUp({ rules: { trial: { ...login, by: 'account', dryRun: true } } })
  await passes(limiter, 2, { account: 'a' })
  for (const args of [['top'], ['blocked'], ['rules'], ['history', 'a'], ['inspect', 'a']]) {
    expect(await headgate(...args)).toMatchObject({
      data: [{ dryRun: true }],
      text: expect.stringContaining('(dry run)'),
    })
  }
})

test.for([
  'dXNlcg==',
  'account=bob',
  'uid=bob',
  '-x',
  'bob#1234',
  '~a|50%0041',
  ' zero\u200bwidth ',
  'demo_0123456789abcdefghij',
  'short|but|escaped',
])('the key that is printed for %j works as a client', async (account) => {
  for (const reveal of [[], ['account']]) {
    const { limiter, headgate } = setUp({ rules: { login: { ...login, by: 'account' } }, reveal })
    await passes(limiter, 2, { account })
    const key = (await headgate('top')).text.split('login  ')[1]
    expect((await headgate('blocked')).data).toMatchObject([{ key }])
    expect((await headgate('history', key)).data).toMatchObject([{ key, rejections: 1 }])
    await headgate('reset', key)
    expect(await limiter.peek({ account })).toMatchObject({ allowed: true, degraded: false })
  }
})

test('rules knows a rule that never denied, and history says how far back it goes', async () => {
  const { limiter, headgate } = setUp({
    rules: { login },
    routes: { '/otp': { rules: { login: { limit: 3 } } } },
  })
  await limiter.consume({ account: 'a', ip: '::1' })
  expect(
    (await headgate('rules')).text,
  ).toBe(`RULE          BY           LIMIT     ALGORITHM       LOCKOUT  LAST USED
login         account, ip  1 per 1h  rolling-window  15m      now
login (/otp)  account, ip  3 per 1h  rolling-window  15m      now`)
  expect(await headgate('history', 'account=a', '--since', '2h')).toMatchObject({
    text: 'No rejections of this client in the last 6m.',
    notes: expect.stringContaining('keep rejections for only 6m'),
  })
})

test('reset needs --all for part of a key, and then leaves the rules that count by less', async () => {
  const said = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  onTestFinished(() => said.mockRestore())
  const { limiter, headgate } = setUp({ rules: { login, perAccount } })
  for (const ip of ['10.0.0.1', '10.0.0.2']) await passes(limiter, 2, { account: 'bob', ip })
  await expect(headgate('reset', 'account=bob', '--rule', 'login')).rejects.toThrow('add --all')
  expect((await headgate('reset', 'account=bob', 'ip=10.0.0.1', '--all', '--yes')).data).toEqual({ count: 1 })
  expect((await headgate('reset', 'bob', '--all', '--yes')).data).toEqual({ count: 2 })
  expect(said.mock.lastCall[0]).toMatch(/This will reset 1 key under \w+, 1 key under \w+\./)
})

test('reset --all clears more clients than it keeps in memory', async () => {
  const { limiter, prefix } = setUp({ rules: { perAccount } })
  await Promise.all(Array.from({ length: 600 }, (_, i) => limiter.consume({ account: `a${i}` })))
  await limiter.top()
  const said = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  onTestFinished(() => said.mockRestore())
  const flags = { redis: server.url, prefix, rule: 'perAccount', yes: true }
  expect((await withContext([], flags, (context) => resetAll(context, 10))).data).toEqual({ count: 600 })
  expect(said).toHaveBeenCalledWith('This will reset about 600 keys under perAccount.\n')
  expect(await limiter.resetAll()).toEqual({ count: 0 })
})

describe('doctor', () => {
  async function findingsOf(redis) {
    const { data, failed } = await doctor({ redis })
    const { checks } = data as { checks }
    return {
      failed,
      ...Object.fromEntries(checks.map(({ check, status, detail }) => [check, `${status}: ${detail}`])),
    }
  }

  test('passes a healthy server, and warns of its eviction policy', async () => {
    const own = await startSlotEnforcing()
    onTestFinished(() => own.stop())
    await own.call('CONFIG', 'SET', 'maxmemory', '1gb', 'maxmemory-policy', 'allkeys-lru')
    expect(await findingsOf(own.url)).toMatchObject({
      failed: false,
      decision: expect.stringMatching(/^ok/),
      acl: expect.stringMatching(/^ok/),
      slots: 'ok: all 12 hash tags are served',
      eviction: expect.stringMatching(/^warning: allkeys-lru/),
    })
    await own.call('CLUSTER', 'DELSLOTSRANGE', 0, 2000)
    expect(await findingsOf(own.url)).toMatchObject({ failed: true })
  })

  test('names what the ACL lacks, and exits with 1', async () => {
    await server.call('ACL', 'SETUSER', 'reader', 'on', '>secret', '~*', '+@read', '+@scripting', '+time')
    const ran = await runCommand(['doctor'], { redis: server.url.replace('//', '//reader:secret@') })
    expect(ran).toMatchObject({ code: 1, stdout: expect.stringMatching(/failed +decision .*grant the ACL/) })
    expect(await findingsOf(server.url.replace('//', '//reader:wrong@'))).toMatchObject({
      failed: true,
      connection: expect.stringContaining('check the user name and password'),
    })
  })
})
