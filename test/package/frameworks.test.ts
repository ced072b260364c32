import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'
import { beforeAll, describe, expect, inject, test } from 'vitest'
import { emptyFolder, expectToLimit, install, locked, TYPE_SETTINGS, typeErrors } from './consumer.js'
import { run } from './run.js'

const FORMS = { import: 'mjs', require: 'cjs' }

describe.each([
  ['Express 4', 'express', 'fastify', [locked('express4', 'express'), '@types/express@4']],
  ['Express 5', 'express', 'fastify', [locked('express'), locked('@types/express')]],
  ['Fastify', 'fastify', 'express', [locked('fastify')]],
])('with only %s installed', (_title, framework, other, packages) => {
  let folder
  beforeAll(async () => {
    folder = await install(inject('packed').tarball, locked('@types/node'), ...packages)
  })

  test('no optional peer comes along', () => {
    const isInstalled = (name) => existsSync(join(folder, 'node_modules', name))
    expect(['headgate', other, '@opentelemetry/api'].filter(isInstalled)).toEqual(['headgate'])
  })

  test.each(Object.keys(FORMS))('%s limits requests on Redis, and loads only what it needs', async (form) => {
    const output = await expectToLimit(join(folder, `${framework}.${FORMS[form]}`), {
      NODE_OPTIONS: `--require "${join(folder, 'list-scripts.cjs')}"`,
    })
    const loaded = [...output.matchAll(/^loaded .*?\/node_modules\/(.*)/gm)].map(([, path]) => path)
    expect(loaded).toContain(`headgate/dist/${form === 'import' ? 'esm' : 'cjs'}/${framework}.js`)
    const unwanted = new RegExp(`${other}\\b|yaml|^luxon/|opentelemetry|^headgate/.*(metrics|/cli/)`)
    expect(loaded.filter((path) => unwanted.test(path))).toEqual([])
  })

  test.each(['esm', 'cjs'] as const)('a single-file %s bundle limits requests on Redis', async (format) => {
    const file = `${framework}.${format === 'esm' ? 'mjs' : 'cjs'}`
    const outfile = join(emptyFolder(), file)
    // The frameworks and ioredis are CommonJS, so an ES bundle of them needs a `require` for Node's modules.
    const js = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);"
    const { warnings } = await build({
      entryPoints: [join(folder, file)],
      outfile,
      format,
      bundle: true,
      minify: true,
      platform: 'node',
      banner: format === 'esm' ? { js } : {},
    })
    expect(warnings).toEqual([])
    await expectToLimit(outfile)
  })

  test.each(Object.keys(TYPE_SETTINGS))('an app type-checks under %s', async (setting) => {
    expect(await typeErrors(folder, setting, framework, `${framework}-required.cts`)).toBe('')
  })
})

describe('with every framework installed', () => {
  const ADAPTERS = ['hono', 'koa', 'nest', 'node', 'fetch']
  const PEERS = { hono: 'hono', koa: 'koa', nest: '@nestjs', express: 'express', fastify: 'fastify' }
  let folder
  beforeAll(async () => {
    const nest = ['common', 'core', 'platform-express'].map((name) => `@nestjs/${name}`)
    const others = ['@types/node', '@opentelemetry/api', 'hono', '@hono/node-server', 'koa']
    folder = await install(inject('packed').tarball, ...[...nest, ...others].map((name) => locked(name)))
  })

  test('every entry gives the same names to import and to require', async () => {
    const { exports } = JSON.parse(readFileSync('package.json', 'utf8'))
    const entries = Object.keys(exports).filter((path) => !path.endsWith('.json'))
    const printed = await run(
      folder,
      process.execPath,
      'names.mjs',
      ...entries.map((path) => `headgate${path.slice(1)}`),
    )
    const { imported, required } = JSON.parse(printed)
    const middleware = ['default', 'rateLimit']
    // fastify-plugin also puts a plugin on itself, under its name.
    expect(required).toEqual({ ...imported, 'headgate/fastify': ['default', 'headgate', 'rateLimit'] })
    expect(imported).toEqual({
      headgate: ['createLimiter'],
      'headgate/client': ['backoffDelayMs', 'fetchWithBackoff'],
      'headgate/metrics': ['instrument'],
      'headgate/policy': ['fromFile', 'fromRedis', 'publishPolicy'],
      'headgate/nest': ['RateLimit', 'RateLimitModule', 'RateLimitService'],
      'headgate/express': middleware,
      'headgate/fastify': middleware,
      'headgate/hono': middleware,
      'headgate/koa': middleware,
      'headgate/node': middleware,
      'headgate/fetch': middleware,
    })
  })

  describe.each(ADAPTERS)('headgate/%s', (ADAPTER) => {
    test.each(Object.keys(FORMS))(
      'by %s limits requests on Redis, and loads no other adapter or framework',
      async (FORM) => {
        const NODE_OPTIONS = `--require "${join(folder, 'list-scripts.cjs')}"`
        const output = await expectToLimit(join(folder, 'others.mjs'), { ADAPTER, FORM, NODE_OPTIONS })
        const entries = output.match(/(?<=headgate\/dist\/\w+\/)\w+(?=\.js)/g)
        expect(entries.filter((entry) => [...ADAPTERS, 'express', 'fastify'].includes(entry))).toEqual([
          ADAPTER,
        ])
        // What the app loads for itself comes later.
        const [byAdapter, byApp] = output.split('the adapter is loaded')
        expect(byApp).toContain('http://')
        const foreign = Object.keys(PEERS).filter((name) => name !== ADAPTER)
        expect(foreign.filter((name) => byAdapter.includes(`node_modules/${PEERS[name]}/`))).toEqual([])
      },
    )
  })

  test('apps type-check', async () => {
    expect(await typeErrors(folder, 'nodenext', 'others', '--experimentalDecorators')).toBe('')
  })
})
