import process from 'node:process'
import timers from 'node:timers'

// Taken once, as the module loads. Redis answers in real time, also in a user's test that fakes its timers.
export const { setImmediate, setInterval, clearInterval, setTimeout, clearTimeout } = timers
const clock = performance
export const { nextTick } = process
export const elapsedMs = () => clock.now()
