// Builds dist/: the source as ES modules and as CommonJS, the public types, and the policy's JSON Schema.
import { execFileSync } from 'node:child_process'
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { toJsonSchema } from '@valibot/to-json-schema'
import { bundleCode } from './bundle-code.js'
import { bundleTypes } from './bundle-types.js'
import './embed-lua.js'

/** For these, `require` gives the default export itself, with the named exports as its properties. */
const CALLABLE = ['express', 'fastify', 'hono', 'koa', 'node', 'fetch']
const ENTRIES = ['index', ...CALLABLE, 'nest', 'policy', 'client', 'metrics']
const COMPILED = fileURLToPath(new URL('../dist/compiled', import.meta.url))

process.chdir(fileURLToPath(new URL('..', import.meta.url)))
rmSync('dist', { recursive: true, force: true })
mkdirSync('dist')

const tsc = ['node_modules/@typescript/native/bin/tsc', '--declaration', '--outDir', COMPILED]
execFileSync(process.execPath, tsc, { stdio: 'inherit' })
await bundleCode(COMPILED, ENTRIES, CALLABLE)
await bundleTypes(COMPILED, ENTRIES, CALLABLE)

const { policySchema } = await import('../dist/compiled/policy/schema.js')
// JSON Schema has no words for checks that are functions; the library applies those when it reads the file.
const schema = toJsonSchema(policySchema, { ignoreActions: ['check'] })
// In a file, sections named x-… hold YAML anchors, and are dropped before the rest is checked.
schema.$defs[schema.$ref.split('/').at(-1)].patternProperties = { '^x-': {} }
writeFileSync('dist/policy.schema.json', `${JSON.stringify(schema)}\n`)
rmSync(COMPILED, { recursive: true })
