import { expect, test } from 'vitest'
import { cleanAddress } from '../src/base/address.js'
import { createLimiter } from '../src/index.js'

const once = { limit: 1, window: '1h', by: 'ip' }

/** Those of `others` that share a count with `ip`. */
async function sharing(ip, others, options = once) {
  const limiter = createLimiter(options)
  await limiter.consume({ ip })
  const decisions = await Promise.all(others.map((other) => limiter.peek({ ip: other })))
  return others.filter((_, i) => !decisions[i].allowed)
}

test.each([
  ['mapped', '::ffff:192.0.2.33'],
  ['translated', '::ffff:0:192.0.2.33'],
  ['compatible', '::c000:221'],
  ['NAT64', '64:ff9b::192.0.2.33'],
  ['local NAT64, /96', '64:ff9b:1:abcd::192.0.2.33'],
  ['local NAT64, /64', '64:ff9b:1:abcd:c0:2:2100::'],
  ['local NAT64, /56', '64:ff9b:1:abc0:0:221::'],
  ['local NAT64, /48', '64:ff9b:1:c000:2:2100::'],
  ['6to4', '2002:c000:221:7::1'],
  ['Teredo', '2001:0:4136:e378:8000:63bf:3fff:fdde'],
])('an IPv4 client inside IPv6 is counted and matched as that client: %s', async (_way, ip) => {
  expect(await sharing(ip, ['192.0.2.33', '192.0.2.34', '64:ff9b::198.51.100.7'])).toEqual(['192.0.2.33'])
  for (const deny of [[{ ip: '192.0.2.32/31' }], [{ user: ['a', 'b'], ip: '192.0.2.33' }]]) {
    expect((await createLimiter({ ...once, deny }).peek({ ip, user: 'a' })).reason).toBe('forbidden')
  }
})

test('a range of the IPv6 addresses that carry clients matches them too', async () => {
  const limiter = createLimiter({ ...once, deny: [{ ip: '2002::/16' }] })
  expect((await limiter.peek({ ip: '2002:c000:221::1' })).reason).toBe('forbidden')
  expect((await limiter.peek({ ip: '192.0.2.33' })).allowed).toBe(true)
})

test.each([
  ['loopback', '::1', '::'],
  ['ISATAP, which any network can imitate', '2001:db8::5efe:10.0.0.1', '2001:db8::'],
  ['a tunnel that claims a private address', '2002:a00:1::1', '2002:a00:1::'],
])('%s stays an IPv6 network', async (_what, ip, key) => {
  expect(await sharing(ip, [key, '10.0.0.1'])).toEqual([key])
  expect((await createLimiter({ ...once, deny: [{ ip: '10.0.0.0/8' }] }).peek({ ip })).allowed).toBe(true)
})

test.each([
  ['2001:db8:1:2:3:4:5:6:443', '2001:db8:1:2:3:4:5:6'],
  ['2001:db8::1:46532', '2001:db8::1'],
  ['2001:db8::1:443', '2001:db8::1:443'],
  ['::ffff:192.0.2.1:8080', '192.0.2.1'],
  [' 192.0.2.1 ', '192.0.2.1'],
  // Only the app knows which entry its own proxy wrote.
  ['192.0.2.1, 10.0.0.1', undefined],
  ['10.1:80', undefined],
])("'%s' is read as %s", (reported, address) => {
  expect(cleanAddress(reported)).toBe(address)
})

test.each([
  [{ ipv4Prefix: 24 }, '192.0.2.1', '192.0.2.2'],
  [{ ipv6Prefix: 64 }, '2001:db8::1', '2001:db8::2'],
])('%j, on the limiter or on a rule, makes a string subject an address', async (prefix, first, second) => {
  const rule = { limit: 1, window: '1h' }
  const allowed = []
  for (const options of [rule, { ...rule, ...prefix }, { rules: { net: { ...rule, ...prefix } } }]) {
    const limiter = createLimiter(options)
    await limiter.consume(first)
    allowed.push((await limiter.consume(second)).allowed)
  }
  expect(allowed).toEqual([true, false, false])
})
