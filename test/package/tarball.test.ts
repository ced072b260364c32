import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join, resolve } from 'node:path'
import { Ajv } from 'ajv'
import { load } from 'js-yaml'
import { beforeAll, describe, expect, inject, test } from 'vitest'
import { install, locked, TYPE_SETTINGS, typeErrors } from './consumer.js'
import { run } from './run.js'

const { tarball, files } = inject('packed')
const POLICY = resolve('examples/multi-tenant/policy.yaml')

let folder
beforeAll(async () => {
  const others = ['@types/node', '@opentelemetry/api', 'ioredis', 'ioredis5', 'redis']
  folder = await install(tarball, ...others.map((name) => locked(name)))
})

test('it holds the build, the manual with its examples, the licence, and nothing else', () => {
  const tops = new Set(files.map((file) => file.split('/')[0]))
  expect(tops).toEqual(
    new Set(['CHANGELOG.md', 'LICENSE', 'README.md', 'dist', 'docs', 'examples', 'package.json']),
  )
})

test('publint finds no fault', async () => {
  expect(await run('.', 'node_modules/.bin/publint', '--strict', tarball)).not.toMatch(/Errors|Warnings/)
})

test('attw finds no fault', async () => {
  expect(await run('.', 'node_modules/.bin/attw', tarball)).toContain('No problems found')
})

test('the entries that need no framework load with none installed', async () => {
  const entries = ['', '/client', '/metrics', '/policy', '/node', '/fetch'].map((path) => `headgate${path}`)
  const { imported, required } = JSON.parse(await run(folder, process.execPath, 'names.mjs', ...entries))
  expect([Object.keys(imported), required]).toEqual([entries, imported])
})

test('the headgate command runs', async () => {
  const headgate = (...args) => run(folder, join(folder, 'node_modules/.bin/headgate'), ...args)
  expect(await headgate('--help')).toContain('Usage: headgate')
  expect(await headgate('policy', 'check', POLICY)).toContain('is valid')
})

describe('the types', () => {
  test.each(Object.keys(TYPE_SETTINGS))(
    'take every Redis client, with no framework, under %s',
    async (setting) => {
      expect(await typeErrors(folder, setting, 'limiter')).toBe('')
    },
  )

  test("have no `any`, no class but Nest's two, and import only Node and the peers", () => {
    const code = files
      .filter((file) => file.endsWith('.d.ts'))
      .map((file) => readFileSync(join(folder, 'node_modules/headgate', file), 'utf8'))
      .join('\n')
      .replace(/\/\*.*?\*\//gs, '')
    expect(code.match(/^.*\b(any|class)\b.*$/gm)).toEqual(
      ['esm', 'cjs'].flatMap(() => [
        'declare abstract class RateLimitService {',
        'declare class RateLimitModule {',
      ]),
    )
    const imported = [...code.matchAll(/(?:from |import ?\(?)['"]([^.][^'"]*)/g)].map(([, name]) => name)
    expect(new Set(imported)).toEqual(
      new Set(['node:http', 'express', 'fastify', 'hono', 'koa', '@nestjs/common', '@opentelemetry/api']),
    )
  })
})

describe('policy.schema.json', () => {
  let accepts
  beforeAll(() => {
    const schema = createRequire(join(folder, 'package.json'))('headgate/policy.schema.json')
    accepts = new Ajv().compile(schema)
  })
  const withRule = (fields) => ({ rules: { api: { limit: 5, window: '1m', ...fields } } })

  test.each([
    ['the example policy', load(readFileSync(POLICY, 'utf8'))],
    ['a reference to itself', { $schema: 'policy.schema.json', ...withRule({}) }],
    ['a section of YAML anchors', { 'x-plans': { limit: 5 }, ...withRule({}) }],
    ['lists', withRule({ by: ['user', 'ip'], blockFor: ['1m', '1h'], when: { plan: ['a', 7] } })],
    ['an unlimited override', withRule({ overrides: [{ when: { ip: '10.0.0.0/8' }, limit: 'unlimited' }] })],
  ])('accepts %s', (_what, policy) => {
    expect(accepts(policy), JSON.stringify(accepts.errors)).toBe(true)
  })

  test.each([
    ['no rules', {}],
    ['an unknown section', { ...withRule({}), limits: {} }],
    ['an unknown field', withRule({ max: 5 })],
    ['a rule with no window', { rules: { api: { limit: 5 } } }],
    ['a limit as text', withRule({ limit: '5' })],
    ['a fractional limit', withRule({ limit: 1.5 })],
    ['a negative limit', withRule({ limit: -1 })],
    ['a window as a number', withRule({ window: 60 })],
    ['an unknown algorithm', withRule({ algorithm: 'magic' })],
    ['an override with no condition', withRule({ overrides: [{ limit: 9 }] })],
    ['a route with no slash', { ...withRule({}), routes: { 'GET health': false } }],
    ['a route that is true', { ...withRule({}), routes: { 'GET /health': true } }],
    ['`deny` that is no list', { ...withRule({}), deny: { ip: '10.0.0.1' } }],
  ])('rejects %s', (_what, policy) => {
    expect(accepts(policy)).toBe(false)
  })
})
