// Builds dist/: the source as ES modules and as CommonJS, with types, and the policy's JSON Schema.
import { execFileSync } from 'node:child_process'
import { chmodSync, rmSync, writeFileSync } from 'node:fs'
import { toJsonSchema } from '@valibot/to-json-schema'
import './embed-lua.js'

process.chdir(new URL('..', import.meta.url).pathname)
const tsc = (...flags) =>
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags], { stdio: 'inherit' })

// Files of an earlier build must not reach a tarball.
if (['pack', 'publish'].includes(process.env.npm_command)) rmSync('dist', { recursive: true, force: true })
tsc()
tsc('--module', 'commonjs', '--moduleResolution', 'bundler', '--outDir', 'dist/cjs')
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n')
chmodSync('dist/esm/cli/main.js', 0o755)

const { policySchema } = await import('../dist/esm/policy/schema.js')
// JSON Schema has no words for checks that are functions; the library applies those when it reads the file.
const schema = toJsonSchema(policySchema, { ignoreActions: ['check'] })
writeFileSync('dist/policy.schema.json', `${JSON.stringify(schema)}\n`)
