import { messageOf } from '../../../base/errors.js'
import type { Eventually } from '../../../base/eventually.js'
import { clearTimeout, setTimeout } from '../../../base/timers.js'
import { type Adjusted, type Adjustment, NOT_REACHED } from '../../../core/adjustment.js'
import type { Check, Mode } from '../../../core/check.js'
import type { Listed, Search } from '../../../core/listing.js'
import { type Outcome, unanswered } from '../../../core/outcome.js'
import { type ChainingStore, chaining, type Health, type Store } from '../../../core/store.js'
import type { Connection } from '../connection.js'
import { RedisListing } from '../listing.js'
import { RedisStore } from '../redis-store.js'
import type { ShardSettings } from '../shards.js'
import type { Migration } from './migration.js'
import { Scanner, showsNothingOld } from './scanner.js'
import type { SweepSettings } from './sweep.js'

/** The first calls wait this long at most for the first look. After that, each looks for its own client. */
const MAX_PATIENCE_MS = 50
/** A look that takes longer may have met a silent Redis. The timeout must then run already, not after the patience. */
const SUSPECT_MS = 10

/** Answers when the migration cannot be loaded, since the store alone could miss an old count or ban. */
const UNAVAILABLE: Store = { decide: (checks) => checks.map(unanswered), adjust: () => NOT_REACHED }

/**
 * The store on Redis. At its first call it looks whether Redis may hold format 1, and loads the migration only
 * then. Once there is nothing to migrate, calls go straight to the plain store.
 */
export class UpgradingStore implements ChainingStore {
  readonly listing: RedisListing
  /** Takes the calls. Until the first look is back, it has them wait. */
  #current = chaining({
    decide: (checks, mode) => this.#whenOpen((store) => store.decide(checks, mode)),
    adjust: (adjustment) => this.#whenOpen((store) => store.adjust(adjustment)),
  })
  readonly #store: RedisStore
  readonly #scanner: Scanner
  readonly #waiting: ((store: Store) => void)[] = []
  #opening: Promise<void> | undefined
  #migration: Migration | undefined

  constructor(
    private readonly connection: Connection,
    private readonly settings: ShardSettings & SweepSettings,
  ) {
    this.#store = new RedisStore(connection, settings)
    this.#scanner = new Scanner(connection, settings.prefix, this.#store)
    this.listing = new RedisListing(
      connection,
      settings.prefix,
      () => this.keyStarts(),
      (search) => this.#listOld(search),
    )
  }

  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    return this.#current.decide(checks, mode)
  }

  decideThen<T>(
    checks: readonly Check[],
    mode: Mode,
    next: (outcomes: readonly Outcome[]) => T,
  ): Eventually<T> {
    return this.#current.decideThen(checks, mode, next)
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    return this.#current.adjust(adjustment)
  }

  keyStarts(): Promise<string[]> {
    return this.#store.keyStarts()
  }

  health(): Promise<Health> {
    return this.#store.health()
  }

  async close(): Promise<void> {
    if (this.#opening) await this.#opening
    else this.#use(this.#store)
    if (this.#migration) await this.#migration.close()
    await this.#store.close()
  }

  async *#listOld(search: Search): AsyncIterable<Listed[]> {
    this.#opening ??= this.#open()
    await this.#opening
    if (this.#migration) yield* this.#migration.list(search)
  }

  #whenOpen<T>(ask: (store: Store) => Eventually<T>): Eventually<T> {
    if (this.#isDown()) return ask(this.#store)
    this.#opening ??= this.#open()
    return new Promise((resolve) => this.#waiting.push((store) => resolve(ask(store))))
  }

  async #open(): Promise<void> {
    if (await this.#findsNothingOld()) return this.#use(this.#store)
    // In an outage the store answers by itself, so nobody need wait for the import.
    if (this.#isDown()) this.#release(this.#store)
    try {
      const { Migration } = await import('./migration.js')
      this.#migration = new Migration(this.#store, this.#scanner, this.settings, () => {
        this.#migration = undefined
        this.#use(this.#store)
      })
      this.#use(this.#migration)
    } catch (error) {
      this.settings.log.warn(`cannot load the code that opens the data of release 0.1: ${messageOf(error)}`)
      this.#opening = undefined
      this.#release(UNAVAILABLE)
    }
  }

  /** The look goes out ahead of the store's own first round trip, so on one server it adds none. */
  async #findsNothingOld(): Promise<boolean> {
    const { shards } = this.#store
    const before = shards.all
    const look = this.#scanner.firstLook().then(showsNothingOld, () => false)
    await (shards.starting() ?? this.connection.firstConnection())
    if (shards.all !== before) return this.#findsNothingOld()
    if (this.#isDown()) return false
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.min(this.settings.timeoutMs / 4, MAX_PATIENCE_MS), false)
      const suspicion = setTimeout(() => {
        for (const { channel } of shards.all) channel.suspect()
      }, SUSPECT_MS)
      void look.then((found) => {
        clearTimeout(timer)
        clearTimeout(suspicion)
        resolve(found)
      })
    })
  }

  #isDown(): boolean {
    return this.#store.shards.all.every(({ channel }) => channel.isDown)
  }

  #use(store: Store): void {
    this.#current = chaining(store)
    this.#release(store)
  }

  #release(store: Store): void {
    for (const ask of this.#waiting.splice(0)) ask(store)
  }
}
