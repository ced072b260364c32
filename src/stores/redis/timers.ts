import timers from 'node:timers'

// Taken once, as the module loads. Redis answers in real time, also in a user's test that fakes its timers.
export const { setImmediate, setInterval, clearInterval, setTimeout, clearTimeout } = timers
const clock = performance
// A browser has no `process`, and never reaches Redis.
export const nextTick = globalThis.process?.nextTick
export const elapsedMs = () => clock.now()
