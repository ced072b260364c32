import { performance } from 'node:perf_hooks'
import timers from 'node:timers'

// Taken once, as the module loads. Redis answers in real time, also in a user's test that fakes its timers.
export const { setImmediate, setInterval, clearInterval, setTimeout, clearTimeout } = timers
export const elapsedMs = () => performance.now()
