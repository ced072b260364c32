import { randomUUID } from 'node:crypto'
import { messageOf } from '../../../base/errors.js'
import type { Log } from '../../../base/log.js'
import { type Lru, lruOf } from '../../../base/lru-cache.js'
import { elapsedMs, setTimeout } from '../../../base/timers.js'
import type { Counter } from '../../../core/check.js'
import type { Copier, Target } from './copier.js'
import type { EarlierIds } from './earlier-ids.js'
import { covers, type Leftovers, mayHold, mayHoldAny, SECRETS, SERVERS } from './leftovers.js'
import {
  checkKeyOf,
  type FoundKey,
  hiddenClientOf,
  isTooLong,
  mayBeOfLongerPrefix,
  namesOf,
  oldIdOf,
  statusKeys,
} from './names.js'
import { isWhole, type Page, type Scanner } from './scanner.js'
import type { Steps } from './steps.js'
import { isOurs, Survey } from './survey.js'

/** Old servers read the old keys, so secrets go only when none has been heard for this long. The rest waits a minute. */
const QUIET_MS = 10_000
const POLL_MS = 1000
/** Between rounds when nothing can be done about what is left, and at most after failures. */
const REST_MS = 60_000
/** After each step of a scan, it rests for this many times as long as the step took. */
const REST_PER_STEP = 3
const MAX_ABSENT = 50_000

export interface SweepSettings {
  readonly log: Log
  /** False for a process that is gone in a moment: it only looks whether there is old data. */
  readonly sweeps?: boolean
}

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms).unref())

/**
 * Finds out what Redis has of format 1, and clears it away in the background. One server at a time scans, and
 * leaves what it found for the others. It moves the keys of its own counters, and takes the secrets out of the
 * names of all others.
 */
export class Sweep {
  /** Undefined while anything may be there. */
  #left: Leftovers | undefined
  /** Only where SCAN is refused: the clients that were found to have no old key since the last round. */
  #absent: Lru<true> | undefined
  /** The counters that this limiter has used, by their old ids, and those of them that it has moved. */
  readonly #counters = new Map<string, Counter>()
  readonly #moved = new Set<string>()
  /** The earlier ids of those counters whose lockouts it has copied. */
  readonly #locksCopied = new Set<string>()
  readonly #name = randomUUID()
  #hasLooked = false
  #stopped = false

  constructor(
    private readonly scanner: Scanner,
    private readonly settings: SweepSettings,
    private readonly shards: () => readonly Steps[],
    private readonly copier: Copier,
    private readonly earlier: EarlierIds,
  ) {}

  /** It is known that no old server is at work. */
  get isAlone(): boolean {
    return this.#left?.has(SERVERS) === false
  }

  /** Whether format 1 may have something on this client. It also notes the counter as one to move. */
  mayHold(target: Target): boolean {
    const id = oldIdOf(target.counter)
    this.#counters.set(id, target.counter)
    return mayHold(this.#left, id, target.key) && !this.#absent?.has(this.copier.nameOf(target))
  }

  mayHoldAny(counter: Counter): boolean {
    return [oldIdOf(counter), ...this.earlier.of(counter)].some((id) => mayHoldAny(this.#left, id))
  }

  /** The ids under which an earlier window or algorithm may have left a lockout of this client. */
  earlierIdsOf({ counter, key }: Target): string[] {
    // The sweep cannot tell whose such a key is.
    const isUntold = isTooLong(key) && counter.by.length > 1
    return this.earlier
      .of(counter)
      .filter((id) => mayHold(this.#left, id, key) && (isUntold || !this.#locksCopied.has(id)))
  }

  noteAbsent(target: Target): void {
    this.#absent?.set(this.copier.nameOf(target), true)
  }

  /** Resolves with true once nothing is left, or with false if it ends before that. */
  async run(): Promise<boolean> {
    for (let failures = 0; !this.#stopped;) {
      let restMs: number
      try {
        restMs = await this.#round()
        failures = 0
      } catch {
        restMs = Math.min(POLL_MS * 2 ** failures++, REST_MS)
        // What Redis refuses may have changed.
        this.#hasLooked = false
      }
      if (this.#left?.size === 0) return true
      if (this.settings.sweeps === false) break
      await sleep(restMs)
    }
    return false
  }

  stop(): void {
    this.#stopped = true
  }

  /** Resolves with how long to wait before the next. */
  async #round(): Promise<number> {
    const published = this.#hasLooked ? (await this.scanner.status('read')).left : await this.#firstLook()
    this.#left = published ?? this.#left
    if (this.#absent || this.#left?.size === 0 || this.settings.sweeps === false) return REST_MS
    if (published && !published.has(SERVERS) && !this.#canMove(published)) return REST_MS
    if (!(await this.scanner.status('claim', this.#name)).isOurTurn) return POLL_MS

    let survey = await this.#survey()
    if (survey.quietMs >= QUIET_MS && this.#canMove(survey.left)) {
      await this.#moveAll(survey.left.has(SERVERS))
      survey = await this.#survey()
    }
    this.#left = survey.left
    if (survey.left.has(SERVERS)) {
      await this.scanner.status('doubt')
      return POLL_MS
    }
    await this.scanner.status('publish', this.#name, [...survey.left].join(' '))
    return this.#canMove(survey.left) ? REST_MS : POLL_MS
  }

  async #firstLook(): Promise<Leftovers | undefined> {
    const { published, pages } = await this.scanner.firstLook()
    if (!Array.isArray(pages)) {
      if (!this.#absent && published?.size !== 0) this.#warnOfNoScan(pages)
      this.#absent = lruOf(MAX_ABSENT)
      return published
    }
    this.#absent = undefined
    const sample = new Survey(this.shards())
    await Promise.all(pages.map((page) => sample.add(page)))
    const isWrong = published !== undefined && !covers(published, sample.left)
    if (isWrong) await this.scanner.status('doubt')
    this.#hasLooked = true
    if (isWhole(pages)) return sample.left
    return isWrong ? undefined : published
  }

  #warnOfNoScan(error: unknown): void {
    const [status] = statusKeys(this.shards()[0]!.start)
    this.settings.log.warn(
      `cannot SCAN for the data of release 0.1, so it is looked for client by client: ${messageOf(error)} ` +
        `(allow SCAN in scripts or, if there is no such data, run SET ${status} "")`,
    )
  }

  /** It stops at the first sign of an old server that is still at work. */
  async #survey(): Promise<Survey> {
    const survey = new Survey(this.shards())
    await this.#eachPage(async (page) => {
      await survey.add(page)
      return survey.quietMs >= QUIET_MS
    })
    return survey
  }

  #canMove(left: Leftovers): boolean {
    if (left.has(SECRETS)) return true
    const isLeft = ([id, { by }]: [string, Counter]) =>
      !this.#moved.has(id) && (left.has(id) || (by.length === 1 && left.has(`${id}#`)))
    const hasLocks = (id: string) => !this.#locksCopied.has(id) && mayHoldAny(left, id)
    return (
      !left.has(SERVERS) && ([...this.#counters].some(isLeft) || [...this.#heirs().keys()].some(hasLocks))
    )
  }

  /** The counters in use, by their earlier ids. Any one will do, since those of a rule share its lockouts. */
  #heirs(): Map<string, Counter> {
    const pairsOf = (counter: Counter) => this.earlier.of(counter).map((id) => [id, counter] as const)
    return new Map([...this.#counters.values()].flatMap(pairsOf))
  }

  async #moveAll(onlySecrets: boolean): Promise<void> {
    const known = [...this.#counters.keys()]
    const heirs = onlySecrets ? new Map<string, Counter>() : this.#heirs()
    await this.#eachPage(async ({ keys, tallies }) => {
      await Promise.all(
        keys
          .filter(({ id }) => heirs.has(id))
          .map((key) => this.copier.copyFoundLock(key, heirs.get(key.id)!)),
      )
      await Promise.all(keys.map((key) => this.#move(key, onlySecrets)))
      if (tallies.length > 0) await this.scanner.dropTallies(tallies)
      return true
    })
    if (!onlySecrets) for (const id of known) this.#moved.add(id)
    for (const id of heirs.keys()) this.#locksCopied.add(id)
  }

  async #move(old: FoundKey, onlySecrets: boolean): Promise<unknown> {
    const hidden = { ...old, client: hiddenClientOf(old.client) }
    const isSecret = hidden.client !== old.client
    if (onlySecrets && !isSecret) return
    const counter = this.#counters.get(old.id)
    const key = counter && checkKeyOf(counter, old.client)
    if (key !== undefined) return this.copier.move(old, { counter: counter!, key })
    const steps = this.shards()[old.shard]!
    if (!isSecret || mayBeOfLongerPrefix(old) || !(await isOurs(steps, old))) return
    return steps.run('rename', [...namesOf(steps.start, old), ...namesOf(steps.start, hidden)])
  }

  /** Scans at a pace that leaves Redis to the requests, for as long as `use` resolves with true. */
  async #eachPage(use: (page: Page) => Promise<boolean>): Promise<void> {
    let startedAt = elapsedMs()
    let claimedAt = Number.NEGATIVE_INFINITY
    for await (const page of this.scanner.pages()) {
      if (!(await use(page))) return
      await sleep(Math.min(REST_PER_STEP * (elapsedMs() - startedAt), POLL_MS))
      if (this.#stopped) throw new Error('the limiter is closed')
      startedAt = elapsedMs()
      if (startedAt < claimedAt + POLL_MS) continue
      claimedAt = startedAt
      await this.scanner.status('claim', this.#name)
    }
  }
}
