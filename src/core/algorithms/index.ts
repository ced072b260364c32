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

/** What other code may know of an algorithm, so that none tests for one by name. */
export interface Traits {
  readonly arithmetic: Algorithm
  /** Its number in the Lua script. It is part of a counter's identity, so it never changes. */
  readonly code: number
  /** What decides when a charge stops counting: its own age, the clock's windows, a rate, or its holder. */
  readonly family: 'log' | 'aligned' | 'bucket' | 'slots'
  /** It makes requests wait for their turn. */
  readonly queues: boolean
  /** Each window starts from nothing, so windows can follow a calendar. */
  readonly startsAfresh: boolean
  /** It keeps a sorted set in Redis beside its state. */
  readonly hasSet: boolean
}

function traits(
  arithmetic: Algorithm,
  code: number,
  family: Traits['family'],
  more?: Partial<Traits>,
): Traits {
  return { arithmetic, code, family, queues: false, startsAfresh: false, hasSet: false, ...more }
}

export const algorithms: Readonly<Record<AlgorithmName, Traits>> = {
  'rolling-window': traits(rollingWindow, 1, 'log'),
  'fixed-window': traits(fixedWindow, 2, 'aligned', { startsAfresh: true }),
  'sliding-log': traits(slidingLog, 3, 'log', { hasSet: true }),
  'sliding-counter': traits(slidingCounter, 4, 'aligned'),
  'token-bucket': traits(tokenBucket, 5, 'bucket'),
  gcra: traits(tokenBucket, 5, 'bucket'),
  'leaky-bucket': traits(leakyBucket, 6, 'bucket', { queues: true }),
  concurrency: traits(concurrency, 7, 'slots', { hasSet: true }),
}

export const traitsOf = (algorithm: AlgorithmName = DEFAULT_ALGORITHM): Traits => algorithms[algorithm]
