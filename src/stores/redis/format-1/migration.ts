import type { Eventually } from '../../../base/eventually.js'
import { type Adjusted, type Adjustment, NOT_REACHED } from '../../../core/adjustment.js'
import type { Check, Mode } from '../../../core/check.js'
import type { Listed, Search } from '../../../core/listing.js'
import { type Outcome, unanswered } from '../../../core/outcome.js'
import type { Store } from '../../../core/store.js'
import { cannotRead } from '../causes.js'
import type { RedisStore } from '../redis-store.js'
import { Copier } from './copier.js'
import { EarlierIds } from './earlier-ids.js'
import { listOld } from './listing.js'
import { checkKeyOf, type OldKey } from './names.js'
import type { Scanner } from './scanner.js'
import { Steps } from './steps.js'
import { Sweep, type SweepSettings } from './sweep.js'

/** Stands before the store while Redis may hold format 1, and copies a client's old count and lockout first. */
export class Migration implements Store {
  readonly #copier = new Copier(() => this.#shards())
  readonly #earlier: EarlierIds
  readonly #sweep: Sweep
  #steps: readonly Steps[] = []
  /** The turn of the latest call that is waiting. Calls reach the store in the order in which they were made. */
  #lastTurn: Promise<unknown> | undefined

  /** The store has started. `onDone` is called when nothing is left to migrate, and no call is waiting. */
  constructor(
    private readonly store: RedisStore,
    private readonly scanner: Scanner,
    settings: SweepSettings,
    onDone: () => void,
  ) {
    this.#earlier = new EarlierIds(scanner.ids)
    this.#sweep = new Sweep(scanner, settings, () => this.#shards(), this.#copier, this.#earlier)
    void this.#sweep.run().then(async (isDone) => {
      if (!isDone) return
      while (this.#lastTurn) await this.#lastTurn
      onDone()
    })
  }

  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    // In an outage, nobody waits for a turn.
    if (checks.every((check) => this.store.batcherOf(check).channel.isDown))
      return this.store.decide(checks, mode)
    return this.#afterCopying(checks, false, (copied) =>
      copied ? this.store.decide(checks, mode) : checks.map(unanswered),
    )
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    // What follows a charge finds its key copied. A reset also removes the old key, so that old servers see it.
    const checks = 'charge' in adjustment ? [] : [adjustment.check]
    return this.#afterCopying(checks, adjustment.kind === 'reset', (copied) =>
      copied ? this.store.adjust(adjustment) : NOT_REACHED,
    )
  }

  /** Comes before the store's own listing: see `listOld`. */
  async *list(search: Search): AsyncIterable<Listed[]> {
    if (!search.counters.some((counter) => this.#sweep.mayHoldAny(counter))) return
    try {
      yield* listOld(search, this.scanner, this.#copier, this.#earlier)
    } catch (error) {
      cannotRead('the clients')(error)
    }
  }

  async close(): Promise<void> {
    this.#sweep.stop()
    while (this.#lastTurn) await this.#lastTurn
  }

  #afterCopying<T>(checks: readonly Check[], resets: boolean, ask: (copied: boolean) => Eventually<T>) {
    const unsure = checks.filter(
      (check) => this.#sweep.mayHold(check) || this.#sweep.earlierIdsOf(check).length > 0,
    )
    if (unsure.length === 0 && !this.#lastTurn) return ask(true)

    const copying = Promise.all(unsure.map((check) => this.#copy(check, resets)))
    return new Promise<T>((resolve) => {
      const turn = Promise.all([copying, this.#lastTurn]).then(([copied]) => {
        if (this.#lastTurn === turn) this.#lastTurn = undefined
        resolve(ask(!copied.includes(false)))
      })
      this.#lastTurn = turn
    })
  }

  /** Tells whether the store can be asked without missing an old count. */
  async #copy(check: Check, resets: boolean): Promise<boolean> {
    const copier = this.#copier
    const copy = (old: OldKey) => {
      if (resets) return copier.move(old, check, true)
      // The sweep cannot recover this client key from its digest, so it is moved now.
      const isOursToMove = this.#sweep.isAlone && checkKeyOf(check.counter, old.client) === undefined
      return isOursToMove ? copier.move(old, check) : copier.copy(old, check)
    }
    try {
      const earlier = this.#sweep.earlierIdsOf(check).flatMap((id) => copier.oldKeysOf(check, id))
      const [found] = await Promise.all([
        Promise.all(copier.oldKeysOf(check).map(copy)),
        ...earlier.map((old) => copier.copyLock(old, check)),
      ])
      if (!found.includes(true)) this.#sweep.noteAbsent(check)
      return true
    } catch {
      // The store leaves a check on a failed server unanswered by itself, and can still decide the others.
      return this.store.batcherOf(check).channel.isDown
    }
  }

  #shards(): readonly Steps[] {
    const { all } = this.store.shards
    if (this.#steps.length !== all.length)
      this.#steps = all.map(({ channel, start }) => new Steps(channel, start))
    return this.#steps
  }
}
