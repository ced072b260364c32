import { basename } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { renderManual } from './manual.js'

/** The in-process limiter never calls these, so the page can do without them. */
const withoutServerModules = {
  name: 'without-server-modules',
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:|ioredis$|luxon$)/ }, ({ path }) => ({ path, namespace: 'empty' }))
    bundler.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: 'module.exports = {}' }))
  },
}

/** Bundles the page with the built library, and adds the manual. Resolves with a Map of file name to text. */
export async function bundleSimulator() {
  const { outputFiles } = await build({
    absWorkingDir: fileURLToPath(new URL('page', import.meta.url)),
    entryPoints: ['index.html', 'main.js', 'style.css', 'manual.css'],
    loader: { '.html': 'copy' },
    bundle: true,
    minify: true,
    // A classic script, unlike a module, also runs when the page is opened straight from disk.
    format: 'iife',
    target: ['es2022', 'safari16'],
    plugins: [withoutServerModules],
    outdir: 'bundled',
    write: false,
  })
  return new Map([...outputFiles.map(({ path, text }) => [basename(path), text]), ...renderManual()])
}
