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

export const FLEXIBLE = 'rate-limiter-flexible'

export const THREE_RULES = ['ip', 'user', 'tenant']

export const IN_PROCESS = { store: 'process', inFlight: 1 }

export const MILLION_KEYS = { keys: 1e6, prefill: 1e6, warmsUpOnce: true }

export const run = (contender, work) => ({ driver: work?.framework ? 'http' : 'calls', contender, ...work })

export const headgate = (work) => run('headgate', work)

export const bare = (work) => run('no limiter', { ...work, store: 'process' })

export const addedCpu = (framework) => ({ over: bare({ framework }), measure: 'cpuUs' })

/**
 * Peers on ioredis, each with and without autopipelining. `fastest` names those that can win on this work,
 * with a "+" for autopipelining. The others run only with --all-peers.
 */
export const peers = (contenders, work, fastest) =>
  contenders.flatMap((contender) =>
    [false, true].map((autopipelining) => ({
      ...run(contender, { ...work, autopipelining }),
      slower: !fastest.includes(autopipelining ? `${contender}+` : contender),
    })),
  )

/** The peers that can be called directly. */
export const callable = (work, ...fastest) => peers(['hitlimit', FLEXIBLE], work, fastest)

export const flexible = (work, fastest = [FLEXIBLE]) => peers([FLEXIBLE], work, fastest)

/** A scenario in which `more` may add a fifth to the CPU that headgate takes for the `plain` work. */
export const flat = (name, plain, more) => ({
  name,
  measure: 'cpuUs',
  ours: headgate({ ...plain, ...more }),
  against: headgate(plain),
  must: 1.2,
})
