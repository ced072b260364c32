import { readFileSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { runExample } from '../support/example.js'
import { sendUntil, startBoth, startSurroundings } from '../support/multi-tenant.js'
import { until } from '../support/until.js'

const POLICY = 'examples/multi-tenant/policy.yaml'

test('an operator finds the rejected customer, inspects it and raises its limit, and its 429s stop', async () => {
  const { REDIS_URL, file } = await startSurroundings()
  async function headgate(...args: string[]) {
    const { code, output } = await runExample('dist/esm/cli/main.js', { REDIS_URL }, [...args, '--json'])
    expect(code, output).toBe(0)
    return JSON.parse(output)
  }
  const allAre = (status) => (latest) => latest.every((answer) => answer.status === status)

  expect(await headgate('policy', 'push', POLICY)).toEqual({ version: 1 })
  const apis = await startBoth({ REDIS_URL, POLICY: 'redis' })
  await sendUntil(apis, 'acme-1', allAre(429), 0)
  const traffic = sendUntil(apis, 'acme-1', allAre(200), 50)
  expect(await apis[0].send('globex-1')).toMatchObject({ status: 200 })

  const top = await until(async () => {
    const entries = await headgate('top')
    return entries.length > 0 && entries
  })
  expect(top).toEqual([{ rule: 'perUser', key: 'acme-1', rejections: expect.any(Number) }])
  const [{ rule, key }] = top
  expect(await headgate('inspect', key, '--rule', rule)).toMatchObject([
    { state: 'limited', limit: 20, remaining: 0 },
  ])

  const exception = '      - { when: { tenant: acme }, limit: 500 }\n'
  writeFileSync(file, readFileSync(POLICY, 'utf8').replace(/overrides:\r?\n/, `$&${exception}`))
  expect(await headgate('policy', 'push', file)).toEqual({ version: 2 })

  const answers = await traffic
  answers.push(...(await Promise.all(Array.from({ length: 30 }, (_, i) => apis[i % 2].send('acme-1')))))
  expect(answers.slice(-30).map(({ status, limit }) => [status, limit])).toEqual(Array(30).fill([200, 500]))
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([429, 200]))

  const spent = 20 + answers.filter(({ status }) => status === 200).length
  expect(await headgate('inspect', `user=${key}`, 'tenant=acme', '--rule', rule)).toMatchObject([
    { state: 'ok', limit: 500, remaining: 500 - spent },
  ])
})
