// Prints the names that each entry among its arguments gives to `import` and to `require`.
import { createRequire } from 'node:module'

const imported = {}
const required = {}
for (const entry of process.argv.slice(2)) {
  imported[entry] = Object.keys(await import(entry))
  required[entry] = Object.keys(createRequire(import.meta.url)(entry)).sort()
}
console.log(JSON.stringify({ imported, required }))
