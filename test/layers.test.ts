import { spawnSync } from 'node:child_process'
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'

const imports = {
  'core/up': '../policy/rule.js',
  'core/algorithms/up': '../../stores/paths.js',
  'base/up': '../core/check.js',
  'stores/memory/policy': '../../policy/rule.js',
  'limiter/up': '../http/result.js',
  'limiter/monitoring/redis': '../../stores/redis/keys.js',
  'http/node': 'node:http',
  'adapters/koa/sideways': '../express/routes.js',
  'client/up': '../core/check.js',
  'base/one': './other.js',
  'base/other': './one.js',
  'limiter/fine': '../stores/paths.js',
  'adapters/koa/fine': '../shared/addresses.js',
  'adapters/koa/fine-too': '../../http/result.js',
}

test('the linter refuses an import that points up, sideways or in a circle, of types too', () => {
  const root = mkdtempSync(join(tmpdir(), 'headgate-layers-'))
  onTestFinished(() => rmSync(root, { recursive: true }))
  copyFileSync('biome.json', join(root, 'biome.json'))
  for (const [name, target] of Object.entries(imports)) {
    const file = join(root, 'src', `${name}.ts`)
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, `import type { A } from '${target}'\nexport type B = A\n`)
  }
  const flags = ['lint', '--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none']
  const { stdout } = spawnSync(resolve('node_modules/.bin/biome'), flags, { cwd: root, encoding: 'utf8' })
  const refused = [...stdout.matchAll(/file=.*?src\/(.*?)\.ts/g)].map(([, name]) => name)
  expect(refused.sort()).toEqual(
    Object.keys(imports)
      .filter((name) => !name.includes('fine'))
      .sort(),
  )
})
