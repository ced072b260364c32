// Joins the compiled modules into a few files: loading them one by one takes a third of the import time.
import { chmodSync, copyFileSync, writeFileSync } from 'node:fs'
import { isAbsolute, join } from 'node:path'
import { rollup } from 'rollup'

export const isDependency = (id) => !id.startsWith('.') && !isAbsolute(id)

const COMMAND = 'cli/main'
/** Stays a CommonJS file of its own in both builds, so that its `require` runs only when it is called. */
const LOADER = 'load-luxon.cjs'

/** Reads tsc's output from `folder`, and writes dist/esm and dist/cjs. Only the first has the command. */
export async function bundleCode(folder, entries, callable) {
  async function write(names, output) {
    const input = Object.fromEntries(names.map((name) => [name, join(folder, `${name}.js`)]))
    const bundle = await rollup({
      input,
      external: (id) => isDependency(id) || id.endsWith(LOADER),
    })
    await bundle.write({
      chunkFileNames: 'shared/chunk-[hash].js',
      hashCharacters: 'hex',
      minifyInternalExports: false,
      hoistTransitiveImports: false,
      generatedCode: 'es2015',
      paths: (id) => (id.endsWith(LOADER) ? `./shared/${LOADER}` : id),
      ...output,
    })
    copyFileSync(join(folder, 'policy', LOADER), join(output.dir, 'shared', LOADER))
  }

  await write([...entries, COMMAND], { dir: 'dist/esm', format: 'es' })
  chmodSync(`dist/esm/${COMMAND}.js`, 0o755)
  await write(entries, {
    dir: 'dist/cjs',
    format: 'cjs',
    exports: 'named',
    esModule: true,
    interop: 'auto',
    // Jest cannot run `import()` without a flag.
    dynamicImportInCjs: false,
    footer: ({ isEntry, name }) =>
      isEntry && callable.includes(name) ? 'module.exports = Object.assign(exports.default, exports);' : '',
  })
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n')
}
