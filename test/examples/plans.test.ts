import { expect } from 'vitest'
import { startExample } from '../support/example.js'
import { test } from '../support/rig.js'
import { until } from '../support/until.js'

test('two servers bill one customer: streams, an alert at 80%, and usage so far', async ({ rig }) => {
  const env = { REDIS_URL: (await rig.redis()).url }
  const servers = await Promise.all([0, 1].map(() => startExample('examples/plans/server.js', env)))
  rig.defer(() => Promise.all(servers.map(({ stop }) => stop())))
  let turn = 0
  const send = (path, key = 'acme-key', init = {}) =>
    fetch(servers[turn++ % 2].url + path, { ...init, headers: { ...init.headers, 'x-api-key': key } })
  const chat = (prompt) =>
    send('/chat', 'acme-key', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ prompt }),
    })
  const used = async () =>
    Object.fromEntries((await (await send('/usage')).json()).map(({ rule, used }) => [rule, used]))

  const whole = await chat('one two three')
  expect(whole.headers.get('x-ratelimit-limit')).not.toBeNull()
  expect(await whole.text()).toBe('data: "three"\n\ndata: "two"\n\ndata: "one"\n\n')
  await until(async () => (await used()).streams === 0)
  expect(await used()).toEqual({ calls: 1, input: 3, output: 3, streams: 0 })

  await (await chat('word '.repeat(150))).body.cancel()
  const afterLeaving = await until(() => used().then((now) => now.output > 3 && now.streams === 0 && now))
  expect(afterLeaving).toMatchObject({ calls: 2, input: 153 })
  expect(afterLeaving.output).toBeLessThan(80)

  const statuses = await Promise.all(Array.from({ length: 10 }, async () => (await send('/forecast')).status))
  expect(statuses.sort()).toEqual([...Array(8).fill(200), 429, 429])
  expect((await used()).calls).toBe(10)
  expect([(await send('/forecast', 'globex-key')).status, (await send('/forecast', 'x')).status]).toEqual([
    200, 401,
  ])

  await Promise.all(servers.map(({ stop }) => stop()))
  const output = servers.map((server) => server.output()).join('')
  expect(output.match(/alert.*/g)).toEqual(['alert: acme has used 8 of 10 calls'])
  expect(output).not.toMatch(/headgate:|Error/)
})
