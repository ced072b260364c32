// Builds dist/: the source as ES modules and as CommonJS, the public types, and the policy's JSON Schema.
import { execFileSync } from 'node:child_process'
import { appendFileSync, chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { toJsonSchema } from '@valibot/to-json-schema'
import { bundleTypes } from './bundle-types.js'
import './embed-lua.js'

const ENTRIES = ['index', 'express', 'fastify', 'policy', 'client', 'metrics']
/** For these, `require` gives the default export itself, with the named exports as its properties. */
const CALLABLE = ['express', 'fastify']

process.chdir(fileURLToPath(new URL('..', import.meta.url)))
const tsc = (...flags) =>
  execFileSync(process.execPath, ['node_modules/@typescript/native/bin/tsc', ...flags], { stdio: 'inherit' })

// Files of an earlier build must not reach a tarball.
if (['pack', 'publish'].includes(process.env.npm_command)) rmSync('dist', { recursive: true, force: true })

const declarations = mkdtempSync(join(tmpdir(), 'headgate-types-'))
try {
  tsc('--declaration', '--declarationDir', declarations)
  tsc('--noCheck', '--module', 'commonjs', '--moduleResolution', 'bundler', '--outDir', 'dist/cjs')
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n')
  for (const entry of CALLABLE) {
    appendFileSync(`dist/cjs/${entry}.js`, 'module.exports = Object.assign(exports.default, exports);\n')
  }
  chmodSync('dist/esm/cli/main.js', 0o755)
  await bundleTypes(declarations, ENTRIES, CALLABLE)
} finally {
  rmSync(declarations, { recursive: true })
}

const { policySchema } = await import('../dist/esm/policy/schema.js')
// JSON Schema has no words for checks that are functions; the library applies those when it reads the file.
const schema = toJsonSchema(policySchema, { ignoreActions: ['check'] })
// In a file, sections named x-… hold YAML anchors, and are dropped before the rest is checked.
schema.$defs[schema.$ref.split('/').at(-1)].patternProperties = { '^x-': {} }
writeFileSync('dist/policy.schema.json', `${JSON.stringify(schema)}\n`)
