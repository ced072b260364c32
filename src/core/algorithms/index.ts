import type { Algorithm } from './algorithm.js'
import { leakyBucket, tokenBucket } from './bucket.js'
import { concurrency } from './concurrency.js'
import { fixedWindow } from './fixed-window.js'
import { rollingWindow } from './rolling-window.js'
import { slidingCounter } from './sliding-counter.js'
import { slidingLog } from './sliding-log.js'

export type AlgorithmName =
  | 'rolling-window'
  | 'fixed-window'
  | 'sliding-log'
  | 'sliding-counter'
  | 'token-bucket'
  | 'gcra'
  | 'leaky-bucket'
  | 'concurrency'

export const DEFAULT_ALGORITHM: AlgorithmName = 'rolling-window'

interface Traits {
  readonly arithmetic: Algorithm
  /** Its number in lua/decide.lua. It is part of a counter's identity, so it never changes. */
  readonly code: number
  /** What decides when a charge stops counting: its own age, the clock's windows, a rate, or its holder. */
  readonly family: 'log' | 'aligned' | 'bucket' | 'slots'
  /** Whether it keeps a sorted set in Redis beside its state. */
  readonly hasSet?: true
}

export const algorithms: Readonly<Record<AlgorithmName, Traits>> = {
  'rolling-window': { arithmetic: rollingWindow, code: 1, family: 'log' },
  'fixed-window': { arithmetic: fixedWindow, code: 2, family: 'aligned' },
  'sliding-log': { arithmetic: slidingLog, code: 3, family: 'log', hasSet: true },
  'sliding-counter': { arithmetic: slidingCounter, code: 4, family: 'aligned' },
  'token-bucket': { arithmetic: tokenBucket, code: 5, family: 'bucket' },
  gcra: { arithmetic: tokenBucket, code: 5, family: 'bucket' },
  'leaky-bucket': { arithmetic: leakyBucket, code: 6, family: 'bucket' },
  concurrency: { arithmetic: concurrency, code: 7, family: 'slots', hasSet: true },
}
