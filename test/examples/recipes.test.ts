import { describe, expect } from 'vitest'
import { runExample, startExample } from '../support/example.js'
import { test } from '../support/rig.js'
import { until } from '../support/until.js'

const post = (url, body, headers = {}) =>
  fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
  })
const statuses = async (responses) => (await Promise.all(responses)).map(({ status }) => status).sort()

describe.each(['in process', 'on Redis'])('%s', (where) => {
  async function envFor(rig) {
    if (where === 'in process') return {}
    const redis = await rig.redis()
    rig.defer(async () => expect(await redis.call('DBSIZE')).toBeGreaterThan(0))
    return { REDIS_URL: redis.url }
  }

  async function serve(rig, script) {
    const example = await startExample(script, await envFor(rig))
    rig.defer(async () => {
      await example.stop()
      expect(example.output()).not.toMatch(/headgate:|Error/)
    })
    return example.url
  }

  test('the login guard clears failures on success, and locks out after five', async ({ rig }) => {
    const url = await serve(rig, 'examples/login-guard.js')
    const login = (account, password) => post(`${url}/login`, { account, password })
    const guess = (count) =>
      Array.from({ length: count }, (_, i) => login(i % 2 ? 'demo' : ' DEMO', `guess ${i}`))

    expect(await statuses(guess(4))).toEqual(Array(4).fill(401))
    expect((await login('demo', 'open sesame')).status).toBe(200)
    expect(await statuses(guess(20))).toEqual([...Array(5).fill(401), ...Array(15).fill(429)])
    const locked = await login('demo', 'open sesame')
    expect([locked.status, Math.ceil(locked.headers.get('retry-after') / 60)]).toEqual([429, 15])
    expect(await statuses([login('other', 'guess'), login({}, [])])).toEqual([401, 401])
  })

  test('the metered quota charges what was used, to each customer', async ({ rig }) => {
    const url = await serve(rig, 'examples/metered-quota.js')
    const excerpt = (customer, words, maxWords) =>
      post(`${url}/excerpt`, { text: 'word '.repeat(words), maxWords }, { 'x-customer': customer })

    for (let i = 0; i < 4; i++) expect((await (await excerpt('a', 100, 700)).json()).charged).toBe(100)
    expect(await (await excerpt('a', 1, 601)).json()).toMatchObject({ statusCode: 429, rule: 'words' })
    expect(await statuses([excerpt('a', 1, 600), excerpt('b', 1, 1000), excerpt('b', 1, -1)])).toEqual([
      200, 200, 400,
    ])
  })

  test('the concurrency limit runs two exports, and a third when a client leaves', async ({ rig }) => {
    const url = `${await serve(rig, 'examples/concurrency.js')}/export`
    const running = [await fetch(url), await fetch(url)]
    expect(await statuses([...running, fetch(url)])).toEqual([200, 200, 429])
    await running[0].body.cancel()
    running[0] = await until(() => fetch(url).then((response) => response.ok && response))
    expect((await fetch(url)).status).toBe(429)
    await Promise.all(running.map((response) => response.body.cancel()))
  })

  test('the pacer sends every job, no faster than five a second, and pauses after a 429', async ({ rig }) => {
    const { code, output } = await runExample('examples/pacing.js', await envFor(rig))
    expect(code, output).toBe(0)
    const sent = [...output.matchAll(/(\d+) ms: job \d got (\d+)/g)].map(([, at, status]) => ({
      at: Number(at),
      status,
    }))
    expect(sent.filter(({ status }) => status === '200')).toHaveLength(8)
    const times = sent.map(({ at }) => at).sort((a, b) => a - b)
    expect(times.filter((at, index) => at < 200 * index - 1)).toEqual([])
    expect(Math.max(...times.slice(1).map((at, index) => at - times[index]))).toBeGreaterThanOrEqual(999)
  })
})
