import { defineConfig } from 'vitest/config'

export const shared = {
  globalSetup: 'test/support/find-redis.ts',
  testTimeout: 20_000,
  hookTimeout: 60_000,
  // Or the start of one concurrent test would wipe the calls that another has recorded.
  clearMocks: false,
}
export const packed = {
  globalSetup: [shared.globalSetup, 'test/package/pack.ts'],
  testTimeout: 180_000,
  hookTimeout: 180_000,
  maxWorkers: 3,
}
/** When several projects are run at once, they take turns. */
const inTurn = (groupOrder: number) => ({ sequence: { groupOrder } })

/** The fault tests that mostly wait for a timeout or a failover, and so can run side by side. */
const waitingFaults = ['test/faults/{failover,outage,http}.test.ts']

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
          exclude: waitingFaults,
          fileParallelism: false,
        },
      },
      { test: { ...shared, ...inTurn(2), name: 'faults-waiting', include: waitingFaults, maxWorkers: 2 } },
      // Apart, so that `npm test` needs no Chromium.
      {
        test: {
          ...shared,
          ...inTurn(3),
          globalSetup: [],
          name: 'browser',
          include: ['test/simulator.test.ts'],
        },
      },
      // Apart, because it installs from the registry.
      { test: { ...packed, ...inTurn(4), name: 'package', include: ['test/package/*.test.ts'] } },
    ],
  },
})
