// For code that sleeps: timers that follow the fake clock of stores.ts.
import { setImmediate } from 'node:timers/promises'
import { afterEach, beforeEach, vi } from 'vitest'
import { START } from './stores.js'

/** Call once in a test file, with what `useStores` gave. */
export function useTimeline(world) {
  beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'], now: START }))
  afterEach(() => void vi.useRealTimers())

  /** Until everything that needs no time to pass has happened. */
  async function quiet() {
    const { redis } = world
    for (let idleTurns = 0; idleTurns < 2;) {
      const written = redis.stream.bytesWritten
      const awaited = redis.commandQueue.length
      await setImmediate()
      idleTurns = awaited === 0 && redis.stream.bytesWritten === written ? idleTurns + 1 : 0
    }
  }

  return {
    /** Moves to `ms` after the start, stopping at each timer on the way. Round trips take no time. */
    async runTo(ms) {
      await quiet()
      const end = setTimeout(() => {}, START + ms - world.now)
      while (world.now < START + ms) {
        vi.advanceTimersToNextTimer()
        world.advance(Date.now() - world.now)
        await quiet()
      }
      clearTimeout(end)
    },

    /** The record of a call, which gets `at` (ms after the start) and its decision's fields, or `error`. */
    watch(call) {
      const record = {}
      const note = (fields) => Object.assign(record, { at: world.now - START }, fields)
      call.then(
        (decision) => note({ ...decision, decision }),
        (error) => note({ error }),
      )
      return record
    },
  }
}
