// Shorthand for the runs that scenarios name.

export const ALGORITHMS = [
  'rolling-window',
  'fixed-window',
  'sliding-log',
  'sliding-counter',
  'token-bucket',
  'gcra',
  'leaky-bucket',
]

export const THREE_RULES = ['ip', 'user', 'tenant']

export const IN_PROCESS = { store: 'process', inFlight: 1 }

export const run = (contender, work) => ({ driver: work?.framework ? 'http' : 'calls', contender, ...work })

export const headgate = (work) => run('headgate', work)

export const bare = (work) => run('no limiter', { ...work, store: 'process' })

/** A peer on ioredis, both ways. */
export const peer = (contender, work) => [
  run(contender, work),
  run(contender, { ...work, autopipelining: true }),
]

export const flexible = (work) => peer('rate-limiter-flexible', work)

/** A scenario in which `more` may add a fifth to the CPU that headgate takes for the `plain` work. */
export const flat = (name, plain, more) => ({
  name,
  measure: 'cpuUs',
  ours: headgate({ ...plain, ...more }),
  against: headgate(plain),
  must: 1.2,
})
