// Joins the compiled modules into a few files: loading them one by one takes a third of the import time.
import { chmodSync, copyFileSync, writeFileSync } from 'node:fs'
import { isAbsolute, join } from 'node:path'
import { transform } from 'esbuild'
import { rollup } from 'rollup'

export const isDependency = (id) => !id.startsWith('.') && !isAbsolute(id)

const COMMAND = 'cli/main'
/** Runs in browsers too, so it shares no file with the rest. */
const CLIENT = 'client'
/** Stays a CommonJS file of its own in both builds, so that its `require` runs only when it is called. */
const LOADER = 'on-demand.cjs'

/** These modules, with all that they import, make one file each. */
const GROUPS = {
  limiter: ['limiter/limiter'],
  http: [
    'http/http-limiter',
    'http/unserved-keys',
    'adapters/shared/node-responder',
    'adapters/shared/addresses',
  ],
}

/** Node parses a file in plain ASCII and without comments a good deal faster. The types keep the comments. */
const withoutComments = {
  name: 'without-comments',
  renderChunk: async (code) => (await transform(code, { charset: 'ascii', legalComments: 'none' })).code,
}

/** Reads tsc's output from `folder`, and writes dist/esm and dist/cjs. Only the first has the command. */
export async function bundleCode(folder, entries, callable) {
  const pathOf = (name) => join(folder, `${name}.js`)
  const manualChunks = Object.fromEntries(
    Object.entries(GROUPS).map(([name, modules]) => [name, modules.map(pathOf)]),
  )

  async function write(names, output) {
    const bundle = await rollup({
      input: Object.fromEntries(names.map((name) => [name, pathOf(name)])),
      external: (id) => isDependency(id) || id.endsWith(LOADER),
      plugins: [withoutComments],
    })
    await bundle.write({
      chunkFileNames: 'shared/[name]-[hash].js',
      hashCharacters: 'hex',
      minifyInternalExports: false,
      hoistTransitiveImports: false,
      generatedCode: 'es2015',
      paths: (id) => (id.endsWith(LOADER) ? `./shared/${LOADER}` : id),
      ...output,
    })
  }

  async function writeLibrary(output) {
    await write(
      entries.filter((name) => name !== CLIENT),
      { ...output, manualChunks },
    )
    await write([CLIENT], output)
    copyFileSync(join(folder, 'base', LOADER), join(output.dir, 'shared', LOADER))
  }

  await writeLibrary({ dir: 'dist/esm', format: 'es' })
  // Apart, so that `--help` need not load the limiter.
  await write([COMMAND], { dir: 'dist/esm', format: 'es', chunkFileNames: 'cli/[name]-[hash].js' })
  chmodSync(`dist/esm/${COMMAND}.js`, 0o755)
  await writeLibrary({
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
