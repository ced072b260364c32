import timers from 'node:timers'

// Taken once, as the module loads. Redis answers in real time, also in a user's test that fakes its timers.
export const { setImmediate, setInterval, clearInterval, setTimeout, clearTimeout } = timers
// A browser has no `process`, and never reaches Redis. Jest may have replaced the global `performance` already.
const clock = globalThis.process?.getBuiltinModule?.('node:perf_hooks')?.performance ?? performance
export const nextTick = globalThis.process?.nextTick
export const elapsedMs = () => clock.now()
