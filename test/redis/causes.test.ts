// What the user is told when Redis cannot be used: at set-up, in the log, and by health().

import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import { afterAll, beforeAll, describe, expect, vi } from 'vitest'
import { createLimiter } from '../../src/index.js'
import { publishPolicy } from '../../src/policy.js'
import { clientNamed, singleClients } from '../support/clients.js'
import { runCommand } from '../support/command.js'
import { startRedis } from '../support/redis.js'
import { charged, test } from '../support/rig.js'
import { until } from '../support/until.js'

const roomy = { limit: 100, window: '1h', timeout: '2s' }
/** Everything that a logger could print of it. */
const printed = (value) => inspect(value, { depth: null, showHidden: true })

function refusalOf(options) {
  try {
    createLimiter(options)
  } catch (error) {
    return error
  }
}

describe('at set-up', () => {
  test.for([
    ['redis://:hunter2%@localhost', 'percent-encode'],
    ['redis://:hunter2/x@localhost', 'percent-encode'],
    ['redis://app:2/hunter2@localhost', 'percent-encode'],
    ['redis://app:2#hunter2@localhost', 'percent-encode'],
    ['redis://app:2?hunter2@localhost', 'percent-encode'],
    ['redis://app:2?x=hunter2@localhost', 'percent-encode'],
    ['redis://app:hunter2', 'host and port'],
    ['redis://:hunter2@localhost:99999', 'host and port'],
    ['redis://localhost:6379:hunter2', 'host and port'],
    ['redis://localhost,password=hunter2', 'one host'],
    ['redis://localhost:6379/hunter2', 'number of a database'],
    ['localhost:6379,password=hunter2,ssl=True', 'pass a redis://'],
    ['"redis://:a hunter2@localhost"', 'pass a redis://'],
    ['redis:/:hunter2@localhost', 'pass a redis://'],
    ['/:hunter2@localhost', 'pass a redis://'],
    ['redis-cli -h localhost -a hunter2', 'pass a redis://'],
    ['https://hunter2@localhost', 'pass a redis://'],
    ['hunter2', 'pass a redis://'],
  ])('%s is refused, and its password is not shown', async ([redis, fix]) => {
    const errors = [
      refusalOf({ redis }),
      await publishPolicy(redis, { rules: {} }, { prefix: 'refused-url-test' }).catch((error) => error),
    ]
    for (const error of errors) {
      expect(error).toBeInstanceOf(TypeError)
      expect(error.message).toContain(fix)
      expect(printed(error)).not.toContain('hunter2')
    }
  })

  test.for([
    { url: 'localhost:6379 hunter2' },
    { redisUrl: 'localhost/hunter2' },
    { password: 'hunter2' },
    { cache: 'redis://localhost?password=hunter2' },
    { timeout: 'redis://:hunter2@localhost' },
  ])('a password in the wrong option is not shown: %j', (options) => {
    expect(refusalOf(options)).toBeInstanceOf(TypeError)
    expect(printed(refusalOf(options))).not.toContain('hunter2')
  })

  test.for([
    ['URL', 'top'],
    ['top', 'URL'],
    ['policy', 'check', 'URL'],
    ['top', '--redis', 'URL/x'],
  ])('the command does not show a URL that is wrong or out of place: %s %s', async (words) => {
    const args = words.map((word) => word.replace('URL', 'redis://:hunter2@127.0.0.1'))
    const { stderr } = await runCommand(args)
    expect(stderr).toContain('***')
    expect(stderr).not.toContain('hunter2')
  })

  test.for([
    ['node-redis 4', { isOpen: true, evalSha() {}, sendCommand() {} }],
    ['ioredis-mock', { evalshaBuffer() {}, evalBuffer() {} }],
    ['a promise', Promise.resolve()],
  ])('%s is refused by name', ([name, redis]) => {
    expect(refusalOf({ redis }).message).toContain(name)
  })

  test('Redis on workerd is refused by name, and counting in process is not', ({ rig }) => {
    vi.stubGlobal('navigator', { userAgent: 'Cloudflare-Workers' })
    rig.defer(() => vi.unstubAllGlobals())
    expect(refusalOf({ redis: 'redis://127.0.0.1' }).message).toContain('workerd')
    expect(refusalOf({ redis: false })).toBeUndefined()
  })
})

describe('a server that turns the client away', () => {
  let locked
  let withoutAuth
  beforeAll(async () => {
    const renamed = ['AUTH', 'HELLO'].flatMap((command) => ['--rename-command', command, ''])
    ;[locked, withoutAuth] = await Promise.all([startRedis(['--requirepass', 'right']), startRedis(renamed)])
  })
  afterAll(() => Promise.all([locked.stop(), withoutAuth.stop()]))

  async function everythingSaid(rig, redis) {
    const limiter = rig.limiter({ redis, ...roomy })
    const said = [rig.warnings]
    limiter.on('degraded', (error) => said.push(error))
    expect(await limiter.consume('ann')).toMatchObject({ degraded: true })
    said.push(await limiter.health(), await publishPolicy(redis, { rules: {} }).catch((error) => error))
    return printed(said)
  }

  describe.for(singleClients)('$name', { concurrent: true }, (kind) => {
    test('a wrong password is named, and not shown', async ({ rig }) => {
      const said = await everythingSaid(rig, rig.open(kind, locked, { password: 'hunter2' }).redis)
      expect(said).not.toContain('hunter2')
      expect(rig.warnings).toEqual([expect.stringMatching(/WRONGPASS.*check the user name and password/)])
    })

    test('a missing password is named', async ({ rig }) => {
      await everythingSaid(rig, rig.open(kind, locked).redis)
      expect(rig.warnings).toEqual([expect.stringMatching(/NOAUTH.*check the user name and password/)])
    })

    test('a password that the server repeats is not shown', async ({ rig }) => {
      const said = await everythingSaid(rig, rig.open(kind, withoutAuth, { password: 'hunter2' }).redis)
      expect(said).toContain('unknown command')
      expect(said).not.toContain('hunter2')
    })

    test('maxclients is named', async ({ rig }) => {
      const server = await rig.redis(['--maxclients', 1])
      await until(rig.open(clientNamed('ioredis 6'), server).isReady)
      await everythingSaid(rig, rig.open(kind, server).redis)
      expect(rig.warnings).toEqual([expect.stringContaining('raise maxclients')])
    })
  })
})

describe('the log', () => {
  /** Moves the wall clock on, and waits long enough for a few probes. */
  async function later(rig, ms) {
    const now = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + ms)
    rig.defer(() => now.mockRestore())
    await sleep(250)
  }

  test('names a lasting refusal as soon as it shows, and again every minute', async ({ rig }) => {
    const server = await rig.redis(['--requirepass', 'right'])
    await server.kill()
    const limiter = rig.limiter({ redis: server.url, ...roomy })
    const degraded = vi.fn()
    await limiter.on('degraded', degraded).consume('ann')
    await later(rig, 120_000)
    expect(rig.warnings).toEqual([expect.stringContaining('ECONNREFUSED')])

    await server.start()
    await until(() => rig.warnings.length === 2)
    await later(rig, 59_000)
    expect(rig.warnings).toHaveLength(2)
    await later(rig, 1000)
    await until(() => rig.warnings.length === 3)
    expect(rig.warnings.slice(1)).toEqual(
      Array(2).fill(expect.stringMatching(/still deciding without Redis.*NOAUTH/)),
    )
    expect(degraded).toHaveBeenCalledOnce()
  })
})

describe('health()', () => {
  test('is ok in process, until the limiter is closed', async () => {
    const limiter = createLimiter({ redis: false })
    expect(await limiter.health()).toEqual({ ok: true })
    await limiter.close()
    expect(await limiter.health()).toEqual({ ok: false, cause: 'this limiter is closed' })
  })

  test('finds out for itself, with no traffic, and charges nothing', async ({ rig }) => {
    const server = await rig.redis()
    const limiter = rig.limiter({ redis: server.url, ...roomy, timeout: '500ms' })
    const recovered = () => expect.poll(() => limiter.health(), { timeout: 5000 }).toEqual({ ok: true })
    expect(await limiter.health()).toEqual({ ok: true })

    await server.call('CONFIG', 'SET', 'maxmemory', 1)
    expect(await limiter.health()).toEqual({ ok: false, cause: expect.stringContaining('out of memory') })
    await server.call('CONFIG', 'SET', 'maxmemory', 0)
    await recovered()

    server.freeze()
    expect(await limiter.health()).toEqual({
      ok: false,
      cause: expect.stringContaining('no reply within 500 ms'),
    })
    server.thaw()
    await recovered()
    expect(await charged(limiter, 'ann')).toBe(0)
  })
})
