// The checks that need large downloads: an install from git, other runtimes, Next.js, and the older majors of Nest and Koa.
import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'
import { packed, shared } from '../../vitest.config.js'

const root = fileURLToPath(new URL('../..', import.meta.url))
const older = { find: /^(@nestjs\/.*|koa)$/, replacement: `${root}test/runtimes/node_modules/$1` }
const ON_KOA = 'test/http/{across-frameworks,guards,koa,responses,routes}.test.ts'

export default defineConfig({
  test: {
    root,
    projects: [
      { root, test: { ...packed, name: 'runtimes', include: ['test/runtimes/*.test.ts'] } },
      {
        root,
        resolve: { alias: [older] },
        test: {
          ...shared,
          name: 'Nest 11 and Koa 2',
          include: ['test/nest/*.test.ts', ON_KOA],
          sequence: { groupOrder: 1 },
        },
      },
      {
        root,
        resolve: { alias: [{ find: /^koa$/, replacement: `${root}test/runtimes/node_modules/koa3` }] },
        test: { ...shared, name: 'Koa 3', include: [ON_KOA], sequence: { groupOrder: 2 } },
      },
    ],
  },
})
