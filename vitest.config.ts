import { defineConfig } from 'vitest/config'

export const shared = { globalSetup: 'test/support/find-redis.ts', testTimeout: 20_000, hookTimeout: 60_000 }
export const packed = {
  globalSetup: [shared.globalSetup, 'test/package/pack.ts'],
  testTimeout: 180_000,
  hookTimeout: 180_000,
  maxWorkers: 3,
}
/** When several projects are run at once, they take turns. */
const inTurn = (groupOrder: number) => ({ sequence: { groupOrder } })

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          ...shared,
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: ['test/faults/**', 'test/package/**', 'test/runtimes/**', 'test/simulator.test.ts'],
          // Much of the time goes in waiting for servers, so even two cores have room for three.
          maxWorkers: 3,
        },
      },
      // These measure how long requests wait, so they have the machine to themselves.
      {
        test: {
          ...shared,
          ...inTurn(1),
          name: 'faults',
          include: ['test/faults/*.test.ts'],
          fileParallelism: false,
        },
      },
      // Apart, so that `npm test` needs no Chromium.
      {
        test: {
          ...shared,
          ...inTurn(2),
          globalSetup: [],
          name: 'browser',
          include: ['test/simulator.test.ts'],
        },
      },
      // Apart, because it installs from the registry.
      { test: { ...packed, ...inTurn(3), name: 'package', include: ['test/package/*.test.ts'] } },
    ],
  },
})
