import { IncomingMessage, ServerResponse } from 'node:http'
import { Socket } from 'node:net'
import Fastify from 'fastify'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import * as expressAdapter from '../../src/express.js'
import * as fastifyAdapter from '../../src/fastify.js'
import { frameworks, recordingLogger, serve } from '../support/apps.js'

const rule = { limit: 5, window: '1m' }

test('each adapter is both the default export and `rateLimit`', () => {
  expect(expressAdapter.rateLimit).toBe(expressAdapter.default)
  expect(fastifyAdapter.rateLimit).toBe(fastifyAdapter.default)
})

describe.each(frameworks)('%s', (framework) => {
  test.each([
    [{ ...rule, limit: '2' }, /limit/],
    [{ ...rule, limit: Number.NaN }, /limit/],
    [{ ...rule, limit: 1.5 }, /limit/],
    [{ ...rule, window: 'one minute' }, /window.*one minute/s],
    [{ ...rule, window: 60 }, /window.*60/s],
    [{ max: 5 }, /max.*limit/s],
    [{ limit: 5, timeWindow: '1m' }, /timeWindow.*window/s],
    [{ limit: 5, windowMs: 1000 }, /windowMs.*window/s],
    [{ ...rule, keyGenerator: () => 'a' }, /keyGenerator.*by/s],
    [{ limit: 5, ttl: 60_000 }, /ttl.*use 'window'/s],
    [{ throttlers: [] }, /throttlers.*use 'rules'/s],
    [{ ...rule, whitelist: () => true }, /whitelist.*use 'skip'/s],
    [{ ...rule, by: 'user' }, /user.*identify|identify.*user/s],
    [{ rules: { a: { ...rule, when: { plan: 'pro' } } } }, /plan.*identify|identify.*plan/s],
    [{ ...rule, deny: [{ country: 'XX' }] }, /country.*identify|identify.*country/s],
    [{ ...rule, routes: { '/a': { by: 'user' } } }, /user.*identify|identify.*user/s],
    [{ ...rule, identify: { user: 'id' } }, /identify\.user/],
    [{ ...rule, cost: -1 }, /cost/],
    [{ ...rule, skip: true }, /skip/],
    [{ ...rule, ipv6Prefix: 129 }, /ipv6Prefix/],
    [{ ...rule, headers: 'draft-7' }, /headers/],
    [{ ...rule, retryAfter: 'minutes' }, /retryAfter/],
    [{ ...rule, retryJitter: 5 }, /retryJitter/],
    [{ ...rule, hook: 'onSend' }, /hook/],
    [{ ...rule, routes: { login: false } }, /login/],
    [{ ...rule, routes: { 'FETCH /a': false } }, /FETCH/],
    [{ ...rule, routes: { '/a/*/b': false } }, /\/a\/\*\/b/],
    [{ ...rule, routes: { '/a': { max: 1 } } }, /max.*limit/s],
    [{ ...rule, routes: { '/a': { rules: { fresh: { limit: 1 } } } } }, /window/],
    [{ ...rule, routes: { '/a': { isFailure: () => true } } }, /\/a.*isFailure.*count/s],
    [{ ...rule, response: 'silent', routes: { '/a': { onLimit: () => 'no' } } }, /\/a.*onLimit.*silent/s],
    [{ ...rule, redis: 'redis://127.0.0.1:1', clock: Date.now }, /clock/],
  ])('refuses %o at set-up', async (options, message) => {
    await expect(serve(framework, options)).rejects.toThrow(message)
  })

  const isFailure = () => true
  const onLimit = () => 'no'

  test.each([
    [{ ...rule, isFailure }, ['isFailure']],
    [{ rules: { a: { ...rule, isFailure }, b: { ...rule, count: 'failures' } } }, ['isFailure']],
    [{ ...rule, response: 'close', onLimit }, ['onLimit']],
    [{ rules: { a: rule, b: { ...rule, count: 'failures' } }, isFailure, onLimit }, []],
    [{ ...rule, isFailure, onLimit, routes: { '/': { count: 'failures', response: 'silent' } } }, []],
  ])('warns once of the functions in %o that no rule calls', async (options, fields) => {
    const app = await serve(framework, options)
    await app.statuses(2)
    expect(app.warnings).toEqual(
      fields.map((field) => expect.stringContaining(`\`${field}\` is never called`)),
    )
  })

  test('in production, leaving redis unset is warned of once, and redis: false is not', async () => {
    vi.stubEnv('NODE_ENV', 'production')
    onTestFinished(() => vi.unstubAllEnvs())
    const [chosen, unset] = [await serve(framework, { ...rule, redis: false }), await serve(framework, rule)]
    await Promise.all([chosen.statuses(2), unset.statuses(2)])
    expect([chosen.warnings, unset.warnings]).toEqual([[], [expect.stringMatching(/process/)]])
  })
})

test("with Fastify's logging off, warnings reach the console", async () => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {})
  onTestFinished(() => warn.mockRestore())
  const app = await Fastify().register(fastifyAdapter.rateLimit)
  await app.inject({ url: '/', headers: { 'x-forwarded-for': '203.0.113.9' } })
  await app.close()
  expect(warn.mock.calls).toEqual([[expect.stringContaining('forwarded headers arrive but are not trusted')]])
})

test('an attribute that only overrides read is warned of too, if it is never there', async () => {
  const { logger, warnings } = recordingLogger()
  const overrides = [{ when: { plan: 'pro' }, limit: 500 }]
  const app = await Fastify().register(fastifyAdapter.rateLimit, {
    logger,
    identify: { plan: () => undefined },
    overrides,
  })
  for (let i = 0; i < 25; i++) await app.inject('/')
  await app.close()
  expect(warnings).toEqual([expect.stringContaining("the attribute 'plan'")])
})

test('the Express entry point says so when it is mounted uncalled, or on Fastify', () => {
  expect(() => expressAdapter.rateLimit(new IncomingMessage(new Socket()))).toThrow('app.use(rateLimit())')
  expect(() => expressAdapter.rateLimit(Fastify())).toThrow("register 'headgate/fastify'")
})

test("the Express middleware names headgate/node for a request that is not Express's", () => {
  const req = new IncomingMessage(new Socket())
  expect(() => expressAdapter.rateLimit()(req, new ServerResponse(req), () => {})).toThrow("'headgate/node'")
})

test.each(['node', 'fetch', 'hono', 'koa'])(
  'on Redis, headgate/%s asks for the name of its top-level rule',
  async (entry) => {
    const adapter = await import(`../../src/${entry}.ts`)
    expect(adapter.default).toBe(adapter.rateLimit)
    expect(() => adapter.rateLimit({ redis: 'redis://127.0.0.1:1', by: 'global' })).toThrow(/name is missing/)
  },
)
