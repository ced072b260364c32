// The checks that need large downloads: an install from git, other runtimes, Next.js, and the older majors of Nest and Koa.
import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'
import { packed, shared } from '../../vitest.config.js'

const root = fileURLToPath(new URL('../..', import.meta.url))
const older = { find: /^(@nestjs\/.*|koa)$/, replacement: `${root}test/runtimes/node_modules/$1` }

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
          include: [
            'test/nest/*.test.ts',
            'test/http/{across-frameworks,guards,koa,responses,routes}.test.ts',
          ],
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
})
