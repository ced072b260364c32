import { expect, test } from 'vitest'
import { fromFile } from '../../src/policy.js'
import { frameworks, header, limitHeaders, onExpressOrFastify, serve, useStores } from '../support/apps.js'
import { scratchFiles } from '../support/command.js'

const storeOptions = useStores()
const write = scratchFiles()

const POLICY = `
rules:
  perUser: { by: user, limit: ${frameworks.length * 3}, window: 1h, algorithm: sliding-log }
routes:
  GET /reports/:id: { cost: 3 }
`

test('services on every framework, with one policy file and one Redis, share counts and answer alike', async () => {
  const file = write(POLICY, 'policy.yaml')
  const options = {
    ...storeOptions('on Redis'),
    identify: { user: header('user') },
    headers: 'ietf-draft-10',
  }
  const apps = []
  for (const framework of frameworks)
    apps.push(
      await serve(framework, { ...options, policy: fromFile(file) }, { routes: ['GET /reports/:id'] }),
    )

  for (const [i, app] of apps.entries()) {
    const { decision } = (await app.send(`GET /reports/${i}`, { user: 'ada' })).body
    expect(decision).toMatchObject({
      remaining: (apps.length - 1 - i) * 3,
      subject: { endpoint: 'GET /reports/:id' },
    })
  }

  const refusals = []
  for (const app of apps) {
    const response = await app.send('GET /reports/7', { user: 'ada' })
    const { status, headers, body } = response
    const fields = {
      ...limitHeaders(response),
      type: headers['content-type'],
      cache: headers['cache-control'],
    }
    // A second may pass between two requests.
    refusals.push(JSON.parse(JSON.stringify({ status, fields, body }).replace(/(?<!w=)3[56]\d\d/g, '3600')))
  }
  expect(refusals[0]).toMatchObject({ status: 429, fields: { cache: 'no-store' }, body: { rule: 'perUser' } })
  expect(refusals).toEqual(apps.map(() => refusals[0]))
})

test.each(frameworks.filter((name) => name !== 'fetch'))(
  'on %s, a forged X-Forwarded-For earns nothing by default',
  async (framework) => {
    // On the others it is our own option, and must be left out.
    const unset = onExpressOrFastify.includes(framework) ? {} : { trustProxy: undefined }
    const app = await serve(framework, { limit: 1, window: '1h', ...unset }, { trustProxy: false })
    await app.send()
    expect(await app.statuses(1, { 'x-forwarded-for': '1.1.1.1', 'x-real-ip': '1.1.1.1' })).toEqual([429])
  },
)
