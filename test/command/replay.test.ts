import { gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { replay } from '../../src/cli/replay/command.js'
import { parseLine } from '../../src/cli/replay/formats.js'
import { runCommand, scratchFiles } from '../support/command.js'

const file = scratchFiles()
const NOON = Date.UTC(2026, 2, 1, 12)
const twoAMinute = file({ rules: { perIp: { limit: 2, window: '1m' } } })

function common(second, ip = '203.0.113.9', request = 'GET /', status = 200) {
  const [, day, month, year, time] = new Date(NOON + second * 1000).toUTCString().split(' ')
  return `${ip} - - [${day}/${month}/${year}:${time} +0000] "${request} HTTP/1.1" ${status} 12 "-" "curl/8"`
}
const json = (second, fields = {}) =>
  JSON.stringify({ time: NOON + second * 1000, ip: '203.0.113.9', ...fields })
const log = (lines) => file(`${lines.join('\n')}\n`)
const times = (count, line) => Array.from({ length: count }, (_, i) => line(i))
const under = (policy, lines) => replay([log(lines)], { policy: file(policy) })

describe('a line', () => {
  const at = '[01/Mar/2026:12:00:00 +0000]'
  test.for([
    ['the common format', `10.0.0.1 - - ${at} "GET /a?b HTTP/1.0" 200 -`, { ip: '10.0.0.1', url: '/a?b' }],
    ['a zone offset', '10.0.0.1 - - [01/Mar/2026:04:30:00 -0730] "GET / HTTP/2.0" 200 5', { status: 200 }],
    ['IPv6', `2001:db8::1 - - ${at} "GET / HTTP/1.1" 200 5`, { ip: '2001:db8::1' }],
    ['a virtual host', `example.com:443 ::1 - - ${at} "PUT / HTTP/1.1" 201 5`, { ip: '::1', method: 'PUT' }],
    ...[
      ['a virtual host without a port', 'example.com'],
      ["syslog's prefix", 'Mar  1 12:00:00 web1 nginx:'],
      ["a container's prefix", '2026-03-01T12:00:00.1Z stdout F'],
      ["Compose's prefix", 'web-1  |'],
    ].map(([name, prefix]) => [
      name,
      `${prefix} ::1 - ann ${at} "GET / HTTP/1.1" 200 5`,
      { ip: '::1', user: 'ann' },
    ]),
    ['an ident', `::1 frank - ${at} "GET / HTTP/1.1" 200 5`, { ip: '::1', user: '-' }],
    ['a user who poses as an address', `::1 - ::2 - x ${at} "GET / HTTP/1.1" 401 5`, { ip: '::1' }],
    ['a user with a space', `::1 - Ann Lee ${at} "GET / HTTP/1.1" 200 5`, { user: 'Ann Lee' }],
    ["Apache's empty user", `::1 - "" ${at} "GET / HTTP/1.1" 401 5`, { user: undefined }],
    ['escaped quotes', `::1 - - ${at} "GET /\\" 500 \\\\ HTTP/1.1" 404 5 "-" "a \\"b\\""`, { status: 404 }],
    ["nginx's ISO time", '::1 - - [2026-03-01T13:00:00+01:00] "GET / HTTP/1.1" 200 5 "-" "-" "-" 0.2', {}],
    ['seconds', `{"time":${NOON / 1000}}`, {}],
    ['seconds as text', `{"time":"${NOON / 1000}.000"}`, {}],
    ['nanoseconds', `{"time":${NOON}000000}`, {}],
    ['a time without a zone', '{"time":"2026-03-01 12:00:00,000"}', {}],
    ['a 64-bit id', `{"time":${NOON},"user":9007199254740993}`, { user: '9007199254740993' }],
  ])('with %s is read', ([, line, fields]) => {
    expect(parseLine(line as string)).toMatchObject({ time: NOON, ...(fields as object) })
  })

  test.for(['01/03/2026 12:00', 'yesterday', '', 20260301, null, 1e300])(
    'with the time %s is not',
    (time) => {
      expect(parseLine(JSON.stringify({ time }))).toContain('it has no `time`')
    },
  )
})

describe('a log', () => {
  const lines = [0, 1, 2, 59, 60, 61, 62].map((second) => common(second))
  const text = `${lines.join('\n')}\n`
  const top = [{ key: '203.0.113.9', denied: 3 }]
  const result = {
    requests: 7,
    skipped: 0,
    denied: 3,
    forbidden: 0,
    rules: [{ rule: 'perIp', denied: 3, clients: 1, top }],
  }

  test.for([
    ['as it is', [text]],
    ['with CRLF, a BOM and blank lines', [`\ufeff${lines.join('\r\n \r\n')}`]],
    ['as PowerShell saves it', [Buffer.from(`\ufeff${lines.join('\r\n')}`, 'utf16le')]],
    ['out of order', [lines.toReversed().join('\n')]],
    [
      'in rotated files, newest first',
      [lines.slice(4).join('\n'), '', gzipSync(lines.slice(0, 4).join('\n'))],
    ],
    ['from two servers', [0, 1].map((server) => lines.filter((_, i) => i % 2 === server).join('\n'))],
  ])('%s gives the same result', async ([, contents]) => {
    const paths = [...contents].map((content) => file(content))
    expect((await replay(paths, { policy: twoAMinute })).data).toEqual(result)
  })

  test('that is named twice counts once', async () => {
    const path = file(text)
    expect((await replay([path, path], { policy: twoAMinute })).data).toEqual(result)
  })

  test('comes from standard input, gzipped too', async () => {
    const ran = await runCommand(['replay', '--policy', twoAMinute, '--json'], { input: gzipSync(text) })
    expect(JSON.parse(ran.stdout)).toEqual(result)
  })

  test('with forwarded addresses counts the first, and says so', async () => {
    const forwarded = [common(0, '203.0.113.9, 10.0.0.1'), json(1, { ip: '203.0.113.9,10.0.0.2' }), common(2)]
    expect(await replay([log(forwarded)], { policy: twoAMinute })).toMatchObject({
      data: { rules: [{ top: [{ key: '203.0.113.9', denied: 1 }] }] },
      notes: [expect.stringMatching(/^In 2 lines the client is a list .* '203.0.113.9,10.0.0.1'/)],
    })
  })

  test('has its long values masked, unless they are revealed', async () => {
    const key = 'demo_0123456789abcdefghij'
    const path = log(times(2, (i) => json(i, { key })))
    const policy = file({ rules: { api: { by: 'key', limit: 1, window: '1h' } } })
    for (const flags of [{ policy }, { suggest: '1m', by: 'key' }]) {
      const masked = JSON.stringify(await replay([path], flags))
      expect(masked).toContain('demo…ghij#B7WNenV85igAo8dZ')
      expect(masked).not.toContain(key)
      expect(JSON.stringify(await replay([path], { ...flags, reveal: 'tenant, key' }))).toContain(key)
    }
  })

  test.for([
    ['endpoint', {}],
    ['user', { reveal: 'user' }],
  ] as const)(
    'has a key masked on its route, although the rule counts by %s elsewhere',
    async ([by, flags]) => {
      const key = 'demo_0123456789abcdefghij'
      const path = log(times(2, (i) => json(i, { key, user: 'ann', url: '/x' })))
      const policy = file({
        rules: { api: { by, limit: 1, window: '1h' } },
        routes: { '/x': { rules: { api: { by: 'key' } } } },
      })
      const printed = JSON.stringify(await replay([path], { policy, ...flags }))
      expect(printed).toContain('demo…ghij#B7WNenV85igAo8dZ')
      expect(printed).not.toContain(key)
    },
  )

  test('has its bad lines counted, and the first shown as text', async () => {
    const bad = ['\x1b[2Jcleared', common(3, '::1', `GET /${'a'.repeat(200_000)}`), '{"time":']
    const path = log([
      ...lines,
      '',
      ...bad,
      json(70, { ip: '\x1b[31m' }),
      ...times(2, () => json(70, { ip: '\x1b[31m' })),
    ])
    const { stdout, stderr } = await runCommand(['replay', path, '--policy', twoAMinute])
    expect(stderr).toBe(
      `Lines skipped: 3. The first is line 9 of ${path} (it is in no known format): \\u{1b}[2Jcleared\n` +
        "In 3 lines the client is no address, and was counted as it stands, such as '\\u{1b}[31m'.\n",
    )
    expect(stdout).toBe(`Requests: 10, from 2026-03-01 12:00:00 to 2026-03-01 12:01:10 UTC.
The policy would have denied 4 (40%).

RULE   DENIED  OF ALL  CLIENTS
perIp       4     40%        2

RULE   MOST DENIED  DENIED
perIp  203.0.113.9       3
perIp  %001b[31m         1
`)
  })

  test.for([
    ['in another format', 'time,ip\n1,2\n', /line 1 .*time,ip.*common and combined.*JSON lines/],
    ['without addresses', json(0, { ip: undefined, remote_addr: '::1' }), /cannot be used.*'ip' is missing/],
    ['that is empty', '\n', /there are no requests in/],
    ['that is cut short', gzipSync(text).subarray(0, 60), /cannot read .*unexpected end of file/],
  ])('%s is an error', async ([, content, message]) => {
    await expect(replay([file(content)], { policy: twoAMinute })).rejects.toThrow(message as RegExp)
  })

  test('longer than what is held back is merged with others, and refused if joined out of order', async () => {
    const [older, newer] = [0, 70_000].map((start) =>
      times(70_000, (i) => json((start + i + (i % 2) * 30) / 10)),
    )
    const policy = file({ rules: { perIp: { limit: 599, window: '1m', algorithm: 'fixed-window' } } })
    const sorted = [...older, ...newer].sort()
    const { data } = await replay([log(newer), log(older)], { policy })
    expect(data).toEqual((await replay([log(sorted)], { policy })).data)
    expect(data).toMatchObject({ requests: 140_000, skipped: 0, denied: 232 })
    await expect(replay([log([...newer, ...older])], { policy })).rejects.toThrow(
      /not in order of time.*each file/,
    )
  })
})

describe('the policy', () => {
  test('applies its routes, costs, exemptions and deny list', async () => {
    const policy = {
      rules: { api: { limit: 4, window: '1h' } },
      routes: { 'GET /orders/:id': { cost: 2 }, '/health': false },
      exempt: [{ ip: '10.0.0.0/8' }],
      deny: [{ ip: '192.0.2.1' }],
    }
    const requests = ['GET /orders/7?a=/b', 'GET /health', 'HEAD http://example.com/%6Frders/8/', 'GET /']
    const lines = ['2001:db8::1', '10.0.0.1', '192.0.2.1'].flatMap((ip) =>
      requests.map((request) => common(0, ip, request)),
    )
    expect((await under(policy, lines)).data).toMatchObject({
      denied: 1,
      forbidden: 4,
      rules: [{ top: [{ key: '2001:db8::', denied: 1 }] }],
    })
  })

  test.for([
    ['/jobs::cancel', { url: '/jobs:cancel' }],
    ['POST /jobs\\:cancel', { url: '/jobs:cancel' }],
    ['/jobs::cancel', { endpoint: 'POST /jobs::cancel' }],
    ['/jobs::cancel', { endpoint: 'POST /jobs:cancel' }],
  ] as const)('applies the route %s, which has a literal colon, to %j', async ([key, fields]) => {
    const policy = { rules: { api: { limit: 4, window: '1h' } }, routes: { [key]: { cost: 4 }, '/*': false } }
    const lines = times(2, (i) => json(i, { method: 'POST', ...fields }))
    expect((await under(policy, lines)).data).toMatchObject({ requests: 2, denied: 1 })
    const conditional = { rules: { api: { when: { endpoint: key }, limit: 1, window: '1h' } } }
    expect((await under(conditional, lines)).data).toMatchObject({ requests: 2, denied: 1 })
  })

  test('matches a condition that is narrower than an entry of routes', async () => {
    const policy = {
      rules: { orders: { when: { endpoint: 'GET /api/orders/:id' }, limit: 1, window: '1m' } },
      routes: { '/api/*': { cost: 1 } },
    }
    const urls = ['/api/orders/1', '/api/orders/2', '/api/users/1', '/api/users/2']
    const { data } = await under(
      policy,
      urls.map((url, i) => json(i, { method: 'GET', url })),
    )
    expect(data).toMatchObject({ requests: 4, denied: 1 })
  })

  test('matches a condition whatever the case of the path, as it does routes', async () => {
    const rules = { search: { when: { endpoint: 'GET /search' }, limit: 1, window: '1m' } }
    const lines = ['/search', '/Search', '/search/', '/other'].map((url, i) =>
      json(i, { method: 'GET', url }),
    )
    expect((await under({ rules }, lines)).data).toMatchObject({ requests: 4, denied: 2 })
  })

  test('charges a cost in units', async () => {
    const policy = {
      rules: { llm: { unit: 'tokens', limit: 1000, window: '1h' } },
      routes: { 'GET /': { cost: { tokens: 400 } } },
    }
    expect(
      await under(
        policy,
        times(5, (i) => common(i)),
      ),
    ).toMatchObject({
      data: { denied: 3 },
      notes: [expect.stringContaining("'llm' is charged only the tokens that `routes` give")],
    })
  })

  test("takes each caller's quota from the line, and starts days in the rule's zone", async () => {
    const daily = { by: 'user', limit: { from: 'quota' }, window: 'day', timeZone: 'Europe/Berlin' }
    const midnight = 11 * 3600
    const lines = [-3, -2, -1, 0, 1].map((second) => json(midnight + second, { user: 'a', quota: '2' }))
    expect((await under({ rules: { daily } }, lines)).data).toMatchObject({ skipped: 0, denied: 1 })
  })

  test('counts failures by the logged status, and locks out on the clock of the log', async () => {
    const login = { by: 'account', limit: 2, window: '1m', count: 'failures', blockFor: '15m' }
    const tries = [
      [0, 200],
      [1, 200],
      [2, 401],
      [3, 200],
      [4, '401'],
      [5, 200],
      [903, 200],
      [904, 200],
    ]
    const lines = tries.map(([second, status]) => json(second, { status, account: 'bob' }))
    expect((await under({ rules: { login } }, lines)).data).toMatchObject({ denied: 2 })
  })

  test('has its dry runs marked, and says what a log cannot tell', async () => {
    const rules = {
      trial: { by: 'tenant', limit: 1, window: '1h', dryRun: true },
      slots: { algorithm: 'concurrency', limit: 1, window: '1m' },
    }
    expect(await under({ rules }, [common(0), common(1)])).toMatchObject({
      data: { denied: 0, rules: [{ rule: 'trial', denied: 1, dryRun: true }] },
      lines: expect.arrayContaining([expect.stringMatching(/^trial \(dry run\) +1/)]),
      notes: [expect.stringContaining('No line has tenant'), expect.stringContaining("'slots' is left out")],
    })
  })
})

test('--suggest gives the lowest limits that leave clients alone', async () => {
  const client = (user, count, gap) => times(count, (i) => json(i * gap, { user }))
  const lines = log([
    ...times(989, (i) => client(`quiet-${i}`, 2, 60)).flat(),
    ...times(9, (i) => client(`steady-${i}`, 30, 5)).flat(),
    ...client('busy', 40, 0.1),
    ...client('flood', 700, 0.01),
  ])
  const { data, lines: printed } = await replay([lines], { suggest: '1m', by: 'user', count: '1' })
  const limits = [
    { percent: 99, limit: 12, clientsDenied: 2 },
    { percent: 99.9, limit: 40, clientsDenied: 1 },
    { percent: 100, limit: 700, clientsDenied: 0 },
  ]
  expect(data).toMatchObject({ clients: 1000, limits, top: [{ key: 'flood', peak: 700 }] })
  expect(printed).toContain(`1                 989  ${'#'.repeat(40)}`)
  expect(printed).toContain('11 to 20            9  #')

  for (const { limit, clientsDenied } of limits) {
    const deniedAt = async (limit) => {
      const policy = file({ rules: { api: { by: 'user', limit, window: '1m' } } })
      return ((await replay([lines], { policy })).data as { rules }).rules[0].clients
    }
    expect(await deniedAt(limit)).toBe(clientsDenied)
    expect(await deniedAt(limit - 1)).toBeGreaterThan(clientsDenied)
  }
})

test('--suggest knows that a limit above 60 rounds the times of quiet clients too', async () => {
  const at = (second, user, count) => times(count, () => json(second, { user }))
  // No hour holds more than 60 of Ann's, but her first 60 fall in one slice, and so count from the last of them.
  const lines = log([...at(0, 'ann', 59), ...at(1, 'bob', 61), ...at(50, 'ann', 1), ...at(3610, 'ann', 59)])
  const { data } = await replay([lines], { suggest: '1h', by: 'user' })
  expect((data as { limits }).limits.at(-1)).toEqual({ percent: 100, limit: 119, clientsDenied: 0 })
  for (const [limit, denied] of [
    [119, 0],
    [118, 1],
  ]) {
    const policy = file({ rules: { api: { by: 'user', limit, window: '1h' } } })
    expect((await replay([lines], { policy })).data).toMatchObject({ denied })
  }
})

test.for([{}, { suggest: '60' }, { suggest: '1m', policy: twoAMinute }, { policy: twoAMinute, by: 'user' }])(
  'wrong usage is refused (%o)',
  async (flags) => {
    await expect(replay([log([common(0)])], flags)).rejects.toThrow(/--suggest/)
  },
)
