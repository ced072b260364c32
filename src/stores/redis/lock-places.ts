import { LOCK_PLACES } from './layouts.js'

/**
 * Which places of Redis's lock index may have locks, as far as one batcher has heard. Reading a lock with each
 * check costs Redis a quarter more, so a batch leaves them out if none of its rules may have any. That is only a
 * guess: the script tests it against the index, and asks for the batch again if it was wrong.
 */
export class LockPlaces {
  readonly #mayHaveLocks: boolean[] = Array(1 + LOCK_PLACES).fill(true)
  /** For each place, the last `version` at which a lock may have come into being. */
  readonly #changedAt: number[] = Array(1 + LOCK_PLACES).fill(0)
  version = 0

  mayHaveLocks(place: number): boolean {
    return this.#mayHaveLocks[place]!
  }

  expectLocks(place: number): void {
    this.#mayHaveLocks[place] = true
    this.#changedAt[place] = ++this.version
  }

  /** Takes what Redis said in reply to a batch that was sent at `version`, unless that is out of date. */
  hear(place: number, hasLocks: boolean, version: number): void {
    if (hasLocks || version >= this.#changedAt[place]!) this.#mayHaveLocks[place] = hasLocks
  }
}
