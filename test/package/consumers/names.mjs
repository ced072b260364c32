import { createRequire } from 'node:module'

const imported = {}
const required = {}
for (const entry of ['headgate', 'headgate/client', 'headgate/metrics', 'headgate/policy']) {
  imported[entry] = Object.keys(await import(entry))
  required[entry] = Object.keys(createRequire(import.meta.url)(entry)).sort()
}
console.log(JSON.stringify({ imported, required }))
