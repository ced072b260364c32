// Writes the simulator as static files, to examples/simulator/dist or to the folder named.
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { bundleSimulator } from './bundle.js'

const folder = process.argv[2] ?? fileURLToPath(new URL('dist', import.meta.url))
for (const [name, text] of await bundleSimulator()) {
  await mkdir(dirname(join(folder, name)), { recursive: true })
  await writeFile(join(folder, name), text)
}
console.log(`Open ${join(folder, 'index.html')}, or serve its folder from any static host.`)
