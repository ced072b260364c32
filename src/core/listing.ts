import type { Counter } from './check.js'

/** A client who has a count or a lock. */
export interface Listed {
  /** For a lock, one of the counters that share it. */
  readonly counter: Counter
  /** As a check takes it. */
  readonly key: string
  readonly shownKey: string
  /** 0 unless this is a lockout that is in force. */
  readonly blockedMs: number
}

export interface Search {
  readonly counters: readonly Counter[]
  readonly locksOnly: boolean
  /** Tests a client key in its stored form. */
  matches(counter: Counter, storedKey: string): boolean
}

/** A store whose clients can be listed. It gives a few at a time, and may give a client more than once. */
export interface Listing {
  list(search: Search): AsyncIterable<readonly Listed[]> | Iterable<readonly Listed[]>
}
