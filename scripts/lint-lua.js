// Runs luacheck on the scripts as Redis gets them: joined, and for lua/decide.lua, cut down in many ways.
import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { buildSync } from 'esbuild'
import './embed-lua.js'

const folder = mkdtempSync(join(tmpdir(), 'headgate-lua-'))
const bundle = join(folder, 'scripts.mjs')
buildSync({
  stdin: {
    contents: `export * from './stores/redis/script.ts'
      export * as sources from './stores/redis/lua.generated.ts'
      export { algorithms } from './core/algorithms/index.ts'`,
    resolveDir: fileURLToPath(new URL('../src', import.meta.url)),
  },
  outfile: bundle,
  bundle: true,
  platform: 'node',
  format: 'esm',
})
const {
  Feature,
  featuresOf,
  unrolledFor,
  WIDE_AND_LONG,
  scriptFor,
  sourceFor,
  withConstants,
  sources,
  algorithms,
} = await import(pathToFileURL(bundle))

const { ALIKE, BATCH, SEVERAL, LOCKS, ADJUSTS, CLOCK_FROM_TTL, REPEATS, SETS, WIDE_TERMS } = Feature
const each = [...new Set(Object.values(algorithms).map(featuresOf))]
const all = each.reduce((sum, features) => sum | features)
const hasNoSets = (features) => !(features & SETS)
const withoutSets = each.filter(hasNoSets)
const several = [...withoutSets, each[0] | WIDE_TERMS, withoutSets.reduce((sum, features) => sum | features)]
const everything = BATCH | SEVERAL | LOCKS | ADJUSTS | REPEATS | WIDE_AND_LONG
const cutDown = [
  ...[unrolledFor(1), BATCH, BATCH | SEVERAL | REPEATS].flatMap((size) =>
    [0, LOCKS, ADJUSTS, LOCKS | ADJUSTS].map((more) => all | size | more),
  ),
  ...each.flatMap((features) => [features | unrolledFor(1), features | BATCH | LOCKS, features | everything]),
  ...several.map((features) => features | SEVERAL | unrolledFor(4)),
  ...[BATCH | ALIKE, BATCH | ALIKE | REPEATS].flatMap((like) => [
    ...withoutSets.map((features) => features | like),
    ...several
      .filter((features) => !(features & WIDE_TERMS))
      .map((features) => features | like | SEVERAL | unrolledFor(4)),
  ]),
  BATCH | CLOCK_FROM_TTL,
]

function passes(scripts, ...flags) {
  const files = scripts.map(([name, source]) => {
    writeFileSync(join(folder, `${name}.lua`), source)
    return join(folder, `${name}.lua`)
  })
  const globals = ['--std', 'lua51', '--read-globals', 'redis', 'struct', 'cjson', 'KEYS', 'ARGV']
  const { error, status } = spawnSync(
    'luacheck',
    [...files, '-q', '--no-max-line-length', ...globals, ...flags],
    {
      stdio: 'inherit',
    },
  )
  if (error)
    throw new Error('This needs luacheck on PATH (on Debian: apt-get install lua-check).', { cause: error })
  return status === 0
}

const { DECIDE: _, ...others } = {
  ...sources,
  FORMAT_1_STEPS: withConstants(sources.FORMAT_1_STEPS),
  SCAN_READ: withConstants(sources.SCAN_READ),
}
const results = [
  passes([...Object.entries(others), ['decide', sourceFor(all | everything)]]),
  // A script that is cut down has variables that it does not use, but must name none that it lacks.
  passes(
    cutDown.map((features) => [`decide-${features}`, scriptFor(features)]),
    '--only',
    '0',
    '1',
  ),
]
if (results.every(Boolean)) rmSync(folder, { recursive: true })
else process.exitCode = 1
