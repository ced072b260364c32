import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fastify } from 'fastify'
import { afterAll, beforeAll, describe, test, vi } from 'vitest'
import rateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'
import { createLimiter } from '../../src/index.js'
import nodeRateLimit from '../../src/node.js'
import { fromFile, fromRedis, publishPolicy } from '../../src/policy.js'
import { parseDocument } from '../../src/sources/document.js'
import { withPolicyFile } from '../../src/sources/from-file.js'
import { startRedis } from '../support/redis.js'
import { until } from '../support/until.js'

const root = mkdtempSync(join(tmpdir(), 'policies-'))
afterAll(() => rmSync(root, { recursive: true }))

function saved(content, name = 'policy.yaml') {
  const path = join(mkdtempSync(join(root, 'case-')), name)
  writeFileSync(path, content)
  return path
}
const yaml = (limit) => `rules:\n  api:\n    limit: ${limit}\n    window: 1m\n`
const limitOf = async (limiter) => (await limiter.peek('a')).limit
const recorder = () => ({ warn: vi.fn(), info: vi.fn() })

describe('a file as people save it', () => {
  const clean = {
    rules: {
      a: {
        by: 'user',
        limit: 1000,
        window: '1m',
        overrides: [{ when: { country: 'NO', user: 42 }, limit: 5 }],
      },
      b: { by: 'user', limit: 1000, window: '1h' },
    },
  }
  const json = JSON.stringify(clean, null, '\t')
  const commented = `# limits
---
x-usual: &usual { by: user, limit: 1e3 }
rules:
  a:
    <<: *usual # the rest is shared
    window: 1m
    overrides:
      - when: { country: NO, user: 42 }
        limit: 5.0
  b: { <<: *usual, window: '1h' }
`
  test.for([
    ['JSON with tabs', json],
    ['JSON with a BOM and CRLF', `\ufeff${json.replaceAll('\n', '\r\n')}`],
    ['JSON with a trailing comma', json.replace(/\n}$/, ',\n}')],
    ['YAML with comments and anchors', commented],
    ['YAML with a BOM and CRLF', `\ufeff${commented.replaceAll('\n', '\r\n')}`],
  ])('%s means what the clean one does', ([, text], { expect }) => {
    expect(withPolicyFile(saved(text), (policy) => policy)).toEqual(clean)
  })

  test.for([
    '007',
    '1e3',
    '0x1F',
    '1.10',
    '+47',
    '12345678901234567890',
    'NO',
    'off',
    '2027-01-04',
    '12:30',
    'True',
    '42',
  ])('the id %s means the text that was written', async (id, { expect }) => {
    const limiter = createLimiter({
      policy: fromFile(saved(`rules: {}\ndeny:\n  - user: ${id}\n  - limit: [${id}]\n`)),
    })
    expect((await limiter.consume({ user: id })).reason).toBe('forbidden')
    expect((await limiter.consume({ limit: id })).reason).toBe('forbidden')
    await limiter.close()
  })

  const bomb = Array.from(
    { length: 12 },
    (_, i) => `a${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`)}]`,
  ).join('\n')
  test.for([
    ['empty', '', 'save a whole policy'],
    ['only comments', '# soon\n', 'save a whole policy'],
    ['cut off', '{"rules": {"a": {"limit": 1', 'line 1, column'],
    ['cut off after a key', 'rules:\n', 'rules is null: use an object'],
    ['indented with a tab', 'rules:\n\ta: {}\n', 'line 2'],
    ['a key twice', `${yaml(1)}    limit: 2\n`, 'line 5, column 5: duplicated mapping key'],
    ['two documents', `${yaml(1)}---\n${yaml(2)}`, 'single document'],
    [
      'a misspelt field',
      yaml(1).replace('limit', 'max'),
      "rules.api.max is 1: there is no such option here; use 'limit'",
    ],
    ['a limit with a comma', yaml('1,000'), "rules.api.limit is '1,000': use a whole number"],
    ['a limit with a point', yaml('1.000'), "rules.api.limit is '1.000': use a whole number"],
    ['a limit with a leading zero', yaml('010'), "rules.api.limit is '010': use a whole number"],
    ['a window without a unit', yaml(1).replace('1m', '60'), 'rules.api.window is 60: use text with a unit'],
    ['an id with a point', 'rules: {}\ndeny: [{ user: 42.0 }]', "user is '42.0': write 42 for the number"],
    ['UTF-16', Buffer.from(`\ufeff${yaml(1)}`, 'utf16le'), 'it is not UTF-8'],
    ['over 5 MB', `${yaml(1)}#${'x'.repeat(5 * 1024 * 1024)}`, '5 MB at most'],
    ['runaway aliases', `a0: &a0 [x]\n${bomb}`, 'aliases expand without bounds'],
    ['an alias inside itself', 'rules: &loop { a: *loop }', 'aliases expand without bounds'],
  ])('%s throws at start, with the file and the cause', ([, content, cause], { expect }) => {
    const path = saved(content)
    const start = () => createLimiter({ policy: fromFile(path) })
    expect(start).toThrow(path)
    expect(start).toThrow(cause)
  })

  test.for(['deny', 'exempt', 'when'])(
    'a rule may be called %s, and its numbers stay numbers',
    (name, { expect }) => {
      const text = `rules: { ${name}: { limit: 1e3, window: 1m, notifyAt: [0.8], when: { id: 007 } } }`
      expect(parseDocument(text)).toEqual({
        rules: { [name]: { limit: 1000, window: '1m', notifyAt: [0.8], when: { id: '007' } } },
      })
    },
  )

  test('a missing file throws, and so do inline rules that it would replace', ({ expect }) => {
    expect(() => createLimiter({ policy: fromFile(join(root, 'none.yaml')) })).toThrow('ENOENT')
    expect(() => createLimiter({ policy: fromFile(saved(yaml(1))), limit: 5 })).toThrow(
      'the policy file replaces it',
    )
  })
})

describe.concurrent('a watched file', () => {
  test('is followed when it is written, renamed over, or deleted and made again, and counts are kept', async ({
    expect,
  }) => {
    const path = saved(yaml(5))
    const limiter = createLimiter({ policy: fromFile(path), logger: recorder() })
    await limiter.consume('a')
    const saves = [
      () => writeFileSync(path, yaml(6)),
      () => renameSync(saved(yaml(7)), path),
      () => rmSync(path) ?? sleep(500).then(() => writeFileSync(path, yaml(8))),
    ]
    for (const [i, save] of saves.entries()) {
      await save()
      await until(async () => (await limitOf(limiter)) === 6 + i, 2000)
    }
    expect((await limiter.peek('a')).remaining).toBe(7)
    await limiter.close()
  })

  test('is followed when a ConfigMap swaps the folder behind it', async ({ expect }) => {
    const mount = mkdtempSync(join(root, 'mount-'))
    function swapIn(limit) {
      mkdirSync(join(mount, `..v${limit}`))
      writeFileSync(join(mount, `..v${limit}`, 'policy.yaml'), yaml(limit))
      symlinkSync(`..v${limit}`, join(mount, '..data_tmp'))
      renameSync(join(mount, '..data_tmp'), join(mount, '..data'))
    }
    swapIn(1)
    symlinkSync('..data/policy.yaml', join(mount, 'policy.yaml'))
    const limiter = createLimiter({ policy: fromFile(join(mount, 'policy.yaml')), logger: recorder() })
    swapIn(2)
    await expect.poll(() => limitOf(limiter), { timeout: 2000 }).toBe(2)
    await limiter.close()
  })

  test.for([
    ['rules: {', 'line 1'],
    ['', 'save a whole policy'],
    ['rules:\n  api:\n    limit: 9\n', 'rules.api.window is missing'],
    [`${yaml(9)}    colour: red\n`, 'rules.api.colour'],
    [
      `${yaml(9)}    by: team\n`,
      "an attribute of rules.api is 'team': nothing supplies it; add it to `identify`",
    ],
  ])('ignores the update %j, and logs it once', async ([content, cause], { expect }) => {
    const path = saved(yaml(5))
    const logger = recorder()
    const { limiter } = rateLimit({ policy: fromFile(path), logger })
    writeFileSync(path, content)
    await until(() => logger.warn.mock.calls.length > 0)
    await sleep(600)
    expect(logger.warn.mock.calls).toEqual([[expect.stringContaining(cause)]])
    expect(await limitOf(limiter)).toBe(5)
    await limiter.close()
  })
})

describe.concurrent('a policy in Redis', () => {
  let server
  beforeAll(async () => {
    server = await startRedis()
  })
  afterAll(() => server.stop())
  const policy = (limit) => ({ rules: { api: { limit, window: '1m' } } })
  const follower = (prefix, options = {}) =>
    createLimiter({
      redis: server.url,
      timeout: '10s',
      prefix,
      policy: fromRedis(),
      logger: recorder(),
      ...options,
    })

  test('governs the first request, has versions, and is followed', async ({ expect }) => {
    const publish = (limit) => publishPolicy(server.url, policy(limit), { prefix: 'follow' })
    expect([await publish(1), await publish(5), await publish(5)]).toEqual([1, 2, 2])
    const limiter = follower('follow')
    expect(await limiter.consume('a')).toMatchObject({ limit: 5, degraded: false })
    await publish(9)
    await expect.poll(() => limiter.peek('a'), { timeout: 2000 }).toMatchObject({ limit: 9, remaining: 8 })
    await limiter.close()
  })

  test('until there is one, inline rules serve, or else onStoreError', async ({ expect }) => {
    const logger = recorder()
    const limiters = [{ limit: 3, logger }, {}, { onStoreError: 'closed' }].map((options) =>
      follower('none', options),
    )
    expect(await Promise.all(limiters.map((limiter) => limiter.consume('a')))).toMatchObject([
      { allowed: true, degraded: false, limit: 3 },
      { allowed: true, degraded: true },
      { allowed: false, degraded: true, reason: 'store-error' },
    ])
    expect(logger.warn.mock.calls.flat()).toEqual([
      expect.stringContaining('no policy is published at none:policy'),
    ])
    await publishPolicy(server.url, policy(7), { prefix: 'none' })
    await expect.poll(() => Promise.all(limiters.map(limitOf)), { timeout: 2000 }).toEqual([7, 7, 7])
    await Promise.all(limiters.map((limiter) => limiter.close()))
  })

  describe('a change from before there is one', () => {
    const blocked = { reason: 'blocked', degraded: false }
    const spent = { status: 429, headers: { 'retry-after': '60' } }

    test('is made once it is published, in order and for the time that is left', async ({ expect }) => {
      const there = follower('early', { policy: undefined, ...policy(5) })
      await there.consume('ann')
      const here = follower('early')
      const subject = { ip: '10.0.0.1' }
      const results = [
        await here.block('ann', '1h'),
        await here.reset('ann'),
        await here.block('brief', '1ms'),
        await here.block(subject, '1h'),
        await here.observe('named', spent, { rule: 'api' }),
        await here.observe('upstream', spent),
      ]
      subject.ip = '10.0.0.2'
      expect(results).toMatchObject(Array(6).fill({ degraded: true }))
      await sleep(20)
      await publishPolicy(server.url, policy(5), { prefix: 'early' })
      await expect.poll(() => there.peek('upstream'), { timeout: 3000 }).toMatchObject(blocked)
      expect(
        await Promise.all(['ann', 'brief', 'named', '10.0.0.1'].map((key) => there.peek(key))),
      ).toMatchObject([
        { allowed: true, remaining: 5, degraded: false },
        { allowed: true, degraded: false },
        blocked,
        blocked,
      ])
      expect((await there.peek('upstream')).retryAfterMs).toBeLessThan(59_990)
      await Promise.all([here.close(), there.close()])
    })

    test('comes before later ones, and is warned of if it does not fit the policy', async ({ expect }) => {
      const logger = recorder()
      const limiter = follower('unfit', { logger })
      await limiter.block('ann', '1h', { rule: 'other' })
      for (const key of ['ann', 'bob']) await limiter.block(key, '1h')
      limiter.setPolicy(policy(5))
      expect(await limiter.reset('ann')).toEqual({ degraded: false })
      expect(await limiter.peek('ann')).toMatchObject({ allowed: true, degraded: false })
      expect(await limiter.peek('bob')).toMatchObject(blocked)
      expect(logger.warn).toHaveBeenLastCalledWith(expect.stringMatching(/1 of the changes.*rule is 'other'/))
      await limiter.close()
    })

    test('is for the caller that the getters of its subject gave at the time', async ({ expect }) => {
      let address = '10.0.0.1'
      class Caller {
        get ip() {
          return address
        }
        get session() {
          throw new Error('no rule reads this')
        }
      }
      const limiter = follower('getters', { logger: recorder() })
      await limiter.block(new (class extends Caller {})(), '1h')
      address = '10.0.0.2'
      limiter.setPolicy(policy(5))
      expect(await limiter.peek('10.0.0.1')).toMatchObject(blocked)
      expect(await limiter.peek('10.0.0.2')).toMatchObject({ allowed: true, degraded: false })
      await limiter.close()
    })

    test('is for the list that its subject had at the time', async ({ expect }) => {
      const limiter = follower('lists', { logger: recorder() })
      const subject = { user: ['ann'] }
      await limiter.block(subject, '1h')
      subject.user[0] = 'bob'
      limiter.setPolicy({ rules: { api: { by: 'user', limit: 5, window: '1m' } } })
      expect(await limiter.peek('ann')).toMatchObject(blocked)
      expect(await limiter.peek('bob')).toMatchObject({ allowed: true, degraded: false })
      await limiter.close()
    })

    test('waits although a route has a rule of its own already', async ({ expect }) => {
      const app = fastify()
      const options = { redis: server.url, timeout: '10s', prefix: 'routed', logger: recorder() }
      await app.register(fastifyRateLimit, { ...options, policy: fromRedis() })
      app.get('/own', { config: { rateLimit: { rules: { own: { limit: 5, window: '1m' } } } } }, () => 'ok')
      await app.ready()
      expect(await app.limiter.block('10.0.0.1', '1h', { rule: 'own' })).toEqual({ degraded: false })
      expect(await app.limiter.block('10.0.0.2', '1h', { rule: 'api' })).toEqual({ degraded: true })
      app.limiter.setPolicy(policy(5))
      expect(await app.limiter.peek('10.0.0.2')).toMatchObject(blocked)
      await app.close()
    })

    test('is warned of if there are too many, or the limiter closes first', async ({ expect }) => {
      const logger = recorder()
      const limiter = follower('never', { logger })
      for (let i = 0; i <= 10_000; i++) await limiter.reset(`person-${i}`)
      await limiter.block('mallory', '1h')
      await limiter.close()
      expect(logger.warn.mock.calls.flat().slice(-2)).toEqual([
        expect.stringContaining('10000 resets are waiting for the policy'),
        expect.stringContaining('10001 of the changes'),
      ])
    })

    test.for([
      ['a request', { headers: {}, method: 'GET', url: '/', ip: '10.0.0.1', socket: {} }],
      ["a request's subject", { ip: '10.0.0.1', method: 'GET', endpoint: 'GET /' }],
    ])('is warned of, and reaches nobody else, if it is for %s', async ([, subject], { expect }) => {
      const logger = recorder()
      const options = { redis: server.url, timeout: '10s', prefix: 'unread', logger }
      const { limiter } = nodeRateLimit({ ...options, policy: fromRedis(), identify: { user: () => 'ann' } })
      expect(await limiter.block(subject, '1h')).toEqual({ degraded: true })
      expect(logger.warn).toHaveBeenLastCalledWith(expect.stringContaining('for a request is lost'))
      limiter.setPolicy({ rules: { api: { by: 'user', limit: 5, window: '1m' } } })
      expect(await limiter.peek({ ip: '10.0.0.1' })).toMatchObject({ allowed: true, degraded: false })
      await limiter.close()
    })
  })

  test('an app starts while Redis is down, and takes the policy when it is there', async ({ expect }) => {
    const own = await startRedis()
    await own.kill()
    const limiter = follower('hg', { redis: own.url })
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true })
    await own.start()
    await publishPolicy(own.url, policy(4))
    await expect.poll(() => limitOf(limiter), { timeout: 2000 }).toBe(4)
    await limiter.close()
    await own.stop()
    await expect(publishPolicy(own.url, policy(4))).rejects.toThrow('could not publish the policy')
  })

  test('one that Redis loses is put back, for the processes that start later', async ({
    expect,
    onTestFinished,
  }) => {
    const own = await startRedis()
    onTestFinished(() => own.stop())
    for (const limit of [3, 4]) await publishPolicy(own.url, policy(limit))
    const running = follower('hg', { redis: own.url })
    await running.peek('a')
    await own.restart()
    await expect.poll(() => own.call('HGET', 'hg:policy', 'version'), { timeout: 5000 }).toBe('2')
    const started = follower('hg', { redis: own.url })
    expect(await started.consume('a')).toMatchObject({ limit: 4, degraded: false })
    expect(await publishPolicy(own.url, policy(5))).toBe(3)
    await Promise.all([running.close(), started.close()])
  })

  test.for([
    ['an older one that was put back is replaced', 'old', ['restored', 'other'], 5],
    ['one that was published since the loss is followed', 'new', [], 9],
  ])('%s', async ([, prefix, mark, limit], { expect }) => {
    for (const earlier of [4, 5]) await publishPolicy(server.url, policy(earlier), { prefix })
    const logger = recorder()
    const limiter = follower(prefix, { logger })
    await limiter.peek('a')
    const other = ['version', 1, 'digest', 'other', 'document', JSON.stringify(policy(9)), ...mark]
    await server.call('HSET', `${prefix}:policy`, ...other)
    await until(() => logger.info.mock.calls.length + logger.warn.mock.calls.length === 2)
    expect(await limitOf(limiter)).toBe(limit)
    expect(JSON.parse(await server.call('HGET', `${prefix}:policy`, 'document'))).toEqual(policy(limit))
    await limiter.close()
  })

  test('a garbled or deleted one leaves the last good one in force, with one log line each', async ({
    expect,
  }) => {
    await publishPolicy(server.url, policy(5), { prefix: 'bad' })
    const logger = recorder()
    const limiter = follower('bad', { logger })
    await limiter.peek('a')
    await server.call(
      'HSET',
      'bad:policy',
      'version',
      2,
      'digest',
      'other',
      'document',
      '{"rules":{"api":{}}}',
    )
    await until(() => logger.warn.mock.calls.length === 1)
    await sleep(600)
    await server.call('DEL', 'bad:policy')
    await sleep(1200)
    expect(logger.warn.mock.calls.flat()).toEqual([
      expect.stringContaining('ignoring version 2 of the policy in Redis: rules.api.limit is missing'),
      expect.stringContaining('this process put version 1 back'),
    ])
    expect(await limitOf(limiter)).toBe(5)
    await limiter.close()
  })

  test.for([
    [policy('many'), "rules.api.limit is 'many'"],
    [policy(() => 1), 'limit is a function: a published policy is plain data'],
    [{ rules: { api: { limit: 1, window: 'month', algorithm: 'gcra' } } }, 'calendar periods need'],
    [{ rules: {}, deny: [{ user: 'x'.repeat(5 * 1024 * 1024) }] }, '5 MB at most'],
  ])('a bad one is not published (%#)', async ([bad, cause], { expect }) => {
    await expect(publishPolicy(server.url, bad, { prefix: 'refused' })).rejects.toThrow(cause)
    expect(await server.call('EXISTS', 'refused:policy')).toBe(0)
  })

  test('needs `redis`', ({ expect }) => {
    expect(() => createLimiter({ policy: fromRedis() })).toThrow('redis is missing')
  })
})
