// The tests' server starter polls with vitest's `vi.waitUntil`, which works only inside a test.
import { setTimeout as sleep } from 'node:timers/promises'

export const vi = {
  async waitUntil(condition, { timeout, interval }) {
    const deadline = performance.now() + timeout
    while (!(await condition())) {
      if (performance.now() > deadline) throw new Error(`Redis was not ready after ${timeout} ms.`)
      await sleep(interval)
    }
  },
}
