// Keeps only the declarations that the entry points export, so that users' compilers read no internals.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { rollup } from 'rollup'
import { dts } from 'rollup-plugin-dts'
import { isDependency } from './bundle-code.js'

/** Reads tsc's declarations from `folder`, and writes the public ones into dist/esm and dist/cjs. */
export async function bundleTypes(folder, entries, callable) {
  const bundle = await rollup({
    input: Object.fromEntries(entries.map((entry) => [entry, join(folder, `${entry}.d.ts`)])),
    external: isDependency,
    treeshake: { moduleSideEffects: false },
    plugins: [dts()],
    onwarn(warning, warn) {
      // Some parts of the options have no public name, on purpose.
      if (!warning.message.includes('private shared type exports')) warn(warning)
    },
  })
  const { output } = await bundle.generate({
    // Declarations that import an optional peer stay with their entry.
    manualChunks: (id, { getModuleInfo }) =>
      getModuleInfo(id).isEntry || /[\\/](adapters[\\/](?!shared)|metrics\.d\.ts)/.test(id)
        ? undefined
        : 'shared',
    chunkFileNames: '[name].d.ts',
    minifyInternalExports: false,
    hoistTransitiveImports: false,
  })
  for (const chunk of output) {
    const isCallable = chunk.isEntry && callable.includes(chunk.name)
    writeFileSync(join('dist/esm', chunk.fileName), chunk.code)
    writeFileSync(join('dist/cjs', chunk.fileName), isCallable ? asCallable(chunk) : chunk.code)
  }
}

/** The types of a CommonJS module that is `rateLimit` itself. */
function asCallable({ code, exports }) {
  const types = exports.filter((name) => name !== 'default' && name !== 'rateLimit')
  return `${code.replace(/^export .*\n/gm, '')}
declare const callable: typeof rateLimit & { rateLimit: typeof rateLimit; default: typeof rateLimit };
declare namespace callable {
    export type { ${types.join(', ')} };
}
export = callable;
`
}
