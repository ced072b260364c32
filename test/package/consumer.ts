// A user's project: an empty folder outside the checkout, into which headgate is installed.
import { copyFileSync, cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { expect, inject, onTestFinished } from 'vitest'
import { startExample } from '../support/example.js'
import { startRedis } from '../support/redis.js'
import { run } from './run.js'

export const emptyFolder = () => mkdtempSync(join(inject('packed').folder, 'app-'))

/** The version that the checkout, or a `folder` of it, has under the name `alias`, to be installed as `as`. */
export function locked(alias: string, as = alias, folder = '.') {
  const { name, version } = JSON.parse(readFileSync(`${folder}/node_modules/${alias}/package.json`, 'utf8'))
  return as === name ? `${name}@${version}` : `${as}@npm:${name}@${version}`
}

/** Resolves with a new folder that has these packages and the files of consumers/. */
export async function install(...packages: string[]) {
  const folder = emptyFolder()
  writeFileSync(join(folder, 'package.json'), '{ "private": true }')
  await run(folder, 'npm', 'install', ...packages)
  cpSync('test/package/consumers', folder, { recursive: true })
  return folder
}

/** Runs one of the apps in consumers/ on a Redis of its own, and resolves with all that it printed. */
export async function expectToLimit(script: string, env = {}) {
  const redis = await startRedis()
  onTestFinished(() => redis.stop())
  const app = await startExample(script, { REDIS_URL: redis.url, ...env })
  onTestFinished(async () => void (await app.stop()))

  for (const remaining of [1, 0]) {
    const response = await fetch(app.url)
    expect(response.headers.get('x-ratelimit-remaining')).toBe(String(remaining))
    expect(await response.json()).toMatchObject({ allowed: true, remaining, degraded: false })
  }
  expect((await fetch(app.url)).status).toBe(429)
  expect(await redis.call('KEYS', 'hg:*=127.0.0.1')).toHaveLength(1)
  await app.stop()
  return app.output()
}

const TSC = resolve('node_modules/@typescript/native/bin/tsc')
/** The last with the resolution that ignores `exports`, which many CommonJS projects still use. */
const TSC_6 = resolve('node_modules/typescript/bin/tsc6')

export const TYPE_SETTINGS = {
  nodenext: [TSC, '--module nodenext --skipLibCheck false'],
  node16: [TSC, '--module node16 --skipLibCheck false'],
  bundler: [TSC, '--module preserve --moduleResolution bundler --skipLibCheck false'],
  // This compiler takes many seconds over other people's declarations.
  commonjs: [TSC_6, '--module commonjs --moduleResolution node10 --ignoreDeprecations 6.0 --skipLibCheck'],
}

/** Checks `name`.ts as an ES module and as CommonJS in one program, and resolves with tsc's complaints. */
export function typeErrors(folder: string, setting: string, name: string, ...others: string[]) {
  const copies = [`${name}.mts`, `${name}.cts`]
  for (const copy of copies) copyFileSync(join(folder, `${name}.ts`), join(folder, copy))
  const [tsc, own] = TYPE_SETTINGS[setting]
  const flags = `${own} --strict --noEmit --skipDefaultLibCheck --lib es2023 --types node`.split(' ')
  return run(folder, process.execPath, tsc, ...flags, ...copies, ...others).catch((error) => error.message)
}
