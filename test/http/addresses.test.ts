import { randomUUID } from 'node:crypto'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { frameworks, header, onExpressOrFastify, remaining, serve } from '../support/apps.js'
import { until } from '../support/until.js'

const once = { limit: 1, window: '1m' }
const from = (address) => ({ 'x-forwarded-for': address })

async function statusesFrom(app, addresses) {
  const seen = []
  for (const address of addresses) seen.push((await app.send('GET /', from(address))).status)
  return seen
}

// A bare Request has no address, and `fetch` no proxy setting.
describe.each(frameworks.filter((name) => name !== 'fetch'))('%s', (framework) => {
  const oneHop = onExpressOrFastify.includes(framework) ? (_address, hop) => hop < 1 : 1

  test.each([
    ['2001:db8:0:1::1', '2001:db8:0:1::2', '2001:db8:0:2::1'],
    ['2001:db8:0:1::1', '2001:0DB8:0000:0001:ffff:0:0:1', '2001:db8::1:0:0:1'],
    ['1.2.3.4:5000', '1.2.3.4:5001', '1.2.3.5:5000'],
    ['::ffff:1.2.3.4', '1.2.3.4', '::ffff:1.2.3.5'],
    ['::FFFF:102:304', '[::ffff:1.2.3.4]:80', '::ffff:102:305'],
    ['[2001:db8::1]:5000', '2001:db8::1', '[2001:db9::1]:5000'],
    ['fe80::1%eth0', 'fe80::1%br-1.2', 'fe81::1%eth0'],
  ])('%s and %s are one client, and %s is another', async (...addresses) => {
    expect(await statusesFrom(await serve(framework, once), addresses)).toEqual([200, 429, 200])
  })

  test.each([
    [48, '2001:db8:0:ffff::1', '2001:db8:1::1'],
    [56, '2001:db8:0:ff::1', '2001:db8:0:100::1'],
    [128, '2001:db8:0:0:0:0:0:1', '2001:db8::2'],
  ])('ipv6Prefix %i groups %s with 2001:db8::1, but not %s', async (ipv6Prefix, ...others) => {
    const app = await serve(framework, { ...once, ipv6Prefix })
    expect(await statusesFrom(app, ['2001:db8::1', ...others])).toEqual([200, 429, 200])
  })

  test("a forwarded value that is no address counts as the socket's", async () => {
    const app = await serve(framework, once)
    await app.send()
    const junk = ['unknown', '_hidden', '1.2.3', '1.2.3.256', '1.2.3.4.5', '12345', ':::', 'x'.repeat(2000)]
    expect(await statusesFrom(app, junk)).toEqual(junk.map(() => 429))
  })

  test('with no proxy trusted, a varying X-Forwarded-For is one client, and is warned of once', async () => {
    const app = await serve(framework, once, { trustProxy: false })
    expect(await statusesFrom(app, ['1.1.1.1', '2.2.2.2', '3.3.3.3'])).toEqual([200, 429, 429])
    expect(app.warnings).toEqual([expect.stringMatching(/trust ?proxy/i)])
  })

  test('a forwarded header is warned of also when earlier requests had none', async () => {
    const app = await serve(framework, once, { trustProxy: false })
    await app.statuses(3)
    expect(app.warnings).toEqual([])
    await app.send('GET /', { forwarded: 'for=1.1.1.1' })
    expect(app.warnings).toHaveLength(1)
  })

  test('with one hop trusted, what the client puts before its own address is ignored', async () => {
    const app = await serve(framework, once, { trustProxy: oneHop })
    const chains = ['1.1.1.1, 9.9.9.9', '2.2.2.2, 9.9.9.9', '9.9.9.9', '9.9.9.9, 8.8.8.8']
    expect(await statusesFrom(app, chains)).toEqual([200, 429, 429, 200])
    expect(app.warnings).toEqual([])
  })

  test('trusting every proxy is refused, or warned of once where the setting is not ours', async () => {
    if (!onExpressOrFastify.includes(framework)) {
      const everyone = [
        '0.0.0.0/0',
        '0.0.0.0/00',
        '::ffff:0:0/96',
        '::ffff:10.0.0.1/96',
        ['loopback', '::/0'],
      ]
      await serve(framework, once, { trustProxy: '::ffff:10.0.0.0/104' })
      for (const trustProxy of [true, ...everyone, 'nginx', -1, 1.5])
        await expect(serve(framework, once, { trustProxy })).rejects.toThrow(/trustProxy/)
      return
    }
    const app = await serve(framework, once, { trustProxy: true })
    await statusesFrom(app, ['1.1.1.1', '2.2.2.2'])
    expect(app.warnings).toEqual([expect.stringMatching(/trust ?proxy/i)])
  })

  test("identify.ip replaces the framework's address, and is cleaned up in the same way", async () => {
    const identify = { ip: (req) => req.headers['cf-connecting-ip'] }
    const app = await serve(framework, { ...once, identify }, { trustProxy: false })
    const seen = []
    for (const address of ['2001:db8::1', '2001:db8::2', '1.2.3.4']) {
      seen.push(...(await app.statuses(1, { 'cf-connecting-ip': address, ...from(address) })))
    }
    expect([seen, app.warnings]).toEqual([[200, 429, 200], []])
  })

  test.each([
    ['a list', '192.0.2.1, 10.0.0.1', /identify.ip.*192.0.2.1, 10.0.0.1/],
    ['an object', { address: '192.0.2.1' }, /identify.ip.*an object/],
    ['always nothing', undefined, /identify.ip` gave nothing/],
  ])('an identify.ip that gives %s is warned of once', async (_, value, warning) => {
    const app = await serve(framework, { identify: { ip: () => value } })
    await app.statuses(21)
    expect(app.warnings).toEqual([expect.stringMatching(warning)])
  })

  test.each([' 192.0.2.1 ', '2001:db8:1:2:3:4:5:6:46532'])("identify.ip may give '%s'", async (value) => {
    const app = await serve(framework, { identify: { ip: () => value } })
    expect((await app.send()).body.decision.subject.ip).toBe(value.trim().replace(':46532', ''))
  })

  test('requests on a Unix socket share one key, with one warning', async () => {
    const socketPath = join(tmpdir(), `${randomUUID()}.sock`)
    const rules = { perIp: { limit: 9, window: '1m' }, perUser: { by: 'user', limit: 2, window: '1m' } }
    const app = await serve(
      framework,
      { rules, identify: { user: (req) => req.headers.user } },
      { socketPath },
    )
    expect(await app.statuses(1, { user: 'ada' })).toEqual([200])
    expect(await app.statuses(3)).toEqual([200, 200, 429])
    expect(app.warnings).toEqual([expect.stringMatching(/address/i)])
  })

  test('on a Unix socket, one trusted hop gives each client its own key', async () => {
    const socketPath = join(tmpdir(), `${randomUUID()}.sock`)
    const app = await serve(framework, once, { socketPath, trustProxy: oneHop })
    expect(await statusesFrom(app, ['1.1.1.1', '1.1.1.1', '2.2.2.2'])).toEqual([200, 429, 200])
    expect(app.warnings).toEqual([])
  })

  test('a Unix socket is not warned of when identify.ip gives the address', async () => {
    const socketPath = join(tmpdir(), `${randomUUID()}.sock`)
    const app = await serve(framework, { ...once, identify: { ip: header('x-real-ip') } }, { socketPath })
    expect(await app.statuses(2, { 'x-real-ip': '1.1.1.1' })).toEqual([200, 429])
    expect([await app.statuses(1, { 'x-real-ip': '2.2.2.2' }), app.warnings]).toEqual([[200], []])
  })

  test('a trusted proxy that sends no X-Forwarded-For is warned of', async () => {
    const app = await serve(framework, once)
    await app.statuses(2, { 'x-real-ip': '1.1.1.1' })
    expect(app.warnings).toEqual([expect.stringContaining('X-Forwarded-For')])
  })

  test('a denied client cannot reach the handler by leaving before its address is read', async () => {
    const before = (req) => new Promise((resolve) => req.socket.once('close', resolve))
    const app = await serve(framework, { ...once, deny: [{ ip: '127.0.0.1' }] }, { before })
    const hangUp = app.sendAndAbandon('GET /')
    await until(() => app.arrived === 1)
    hangUp()
    await until(() => app.closed === 1)
    expect([app.handled, app.warnings]).toEqual([[], []])
  })

  test('a client that disconnects during an async identify is still charged to its address', async () => {
    const user = async () => {
      await until(() => app.closed > 0)
    }
    const app = await serve(framework, { by: 'user', limit: 5, window: '1m', identify: { user } })
    const decided = new Promise((resolve) => app.limiter.on('decision', resolve))
    const hangUp = app.sendAndAbandon('GET /')
    await until(() => app.arrived === 1)
    hangUp()
    await decided
    expect(remaining(await app.send())).toBe(3)
  })
})
