import { randomBytes } from 'node:crypto'
import { messageOf } from '../../base/errors.js'
import { asIs, type Eventually } from '../../base/eventually.js'
import { shortLived } from '../../base/short-lived.js'
import { nextTick } from '../../base/timers.js'
import { type Adjusted, type Adjustment, NOT_REACHED } from '../../core/adjustment.js'
import { type Check, type Mode, PEEK } from '../../core/check.js'
import { CHARGED, elsewhere, type Outcome, unanswered } from '../../core/outcome.js'
import type { ChainingStore } from '../../core/store.js'
import type { Batch, Command, Reading, Stamp } from './batch.js'
import { isElsewhere } from './causes.js'
import { Channel, type ChannelListener } from './channel.js'
import type { Connection } from './connection.js'
import { Encoder } from './encoder.js'
import { clockKey, hasTag } from './keys.js'
import { MAX_CHECKS } from './layouts.js'
import { LockPlaces } from './lock-places.js'
import { Reply } from './reply.js'
import { Request, weightOf } from './request.js'

/** A batch leaves at this weight, so that Node and Redis work side by side and Redis is never held long. */
const BATCH_WEIGHT = MAX_CHECKS
/** With little in flight, it leaves at this many requests, and Redis decides them while Node reads the rest. */
const EARLY_BATCH_REQUESTS = 32

/** A smaller batch is not worth a script call of its own. */
const MIN_HALF = 2

/** After this many replies in a row with no request from anyone but those who were answered, they are split in two. */
const CLOSED_ROUNDS = 4

/** After this many requests in a row have had Redis to themselves, the next is sent at once. */
const LONE_STREAK = 16

/** What Lua says when a damaged value makes the script fail. */
const DAMAGE = /bad argument|attempt to|damaged/

function adjustedOf(outcomes: readonly Outcome[]): Adjusted {
  const { verdict, used, degraded } = outcomes[0]!
  return { changed: verdict === CHARGED, used, degraded }
}

/** The requests of one script call. */
class Requests implements Batch {
  readonly requests: Request[] = []
  weight = 0
  /** It has been sent or given up on, so no request can join it. */
  sealed = false
  /** It was started by a caller who had just been answered, as for the second stage of an HTTP request. */
  isFollowUp = false
  /** The version of the lock places at which it was sent with locks, or -1 if it was sent without. */
  #lockVersion = -1
  #careful = false
  #reply: Reply | undefined
  #undecided = unanswered
  readonly #finished = Promise.withResolvers<void>()

  constructor(
    private readonly encoder: Encoder,
    private readonly lockPlaces: LockPlaces,
    private readonly onAnswered?: (requests: number) => void,
  ) {}

  encode(stamp: Stamp): Command {
    this.sealed = true
    const command = this.encoder.encode(this.requests, stamp, this.#careful)
    this.#lockVersion = command.withLocks ? this.lockPlaces.version : -1
    return command
  }

  read(received: unknown, serial: number): Reading {
    const reply = new Reply(received, serial)
    const again = this.requests.length > 0 && (reply.isLate || reply.needsLocks)
    if (!again) this.#reply = reply
    if (reply.needsLocks || (!again && this.#lockVersion >= 0)) this.#learnOfLocks(reply)
    return { now: reply.now, again }
  }

  adapt(error: unknown): boolean {
    if (this.#careful || !DAMAGE.test(messageOf(error))) return false
    this.#careful = true
    return true
  }

  finish(failure?: Error): void {
    this.sealed = true
    if (this.#reply) this.onAnswered?.(this.requests.length)
    if (failure && isElsewhere(failure)) this.#undecided = elsewhere
    // `#answerNext` pops each request, so that a list that V8 takes for long-lived does not keep their objects.
    this.requests.reverse()
    this.#finished.resolve()
  }

  /** Adds a request, and gives what its `next` makes of its outcomes. That runs in the async context of this call. */
  add<T>(request: Request<T>, weight: number): Promise<T> {
    this.requests.push(request)
    this.weight += weight
    return this.#finished.promise.then(this.#answerNext) as Promise<T>
  }

  /** A promise calls those who wait for it in the order in which they came, so all can share this function. */
  readonly #answerNext = shortLived((): unknown => {
    const { checks, next } = this.requests.pop()!
    const reply = this.#reply
    const outcomes: Outcome[] = new Array(checks.length)
    for (let i = 0; i < checks.length; i++) {
      outcomes[i] = reply ? reply.nextOutcome(checks[i]!) : this.#undecided(checks[i]!)
    }
    return next(outcomes)
  })

  #learnOfLocks(reply: Reply): void {
    const hasLocks = reply.hasLocks()
    for (const { checks } of this.requests) {
      for (const { counter } of checks) {
        const place = this.encoder.lockPlaceOf(counter)
        if (reply.needsLocks) this.lockPlaces.expectLocks(place)
        else this.lockPlaces.hear(place, hasLocks.next().value, this.#lockVersion)
      }
    }
  }
}

/**
 * A probe is an empty batch. It writes its receipt, so a full or read-only Redis fails it too; and it names a key
 * that is never there, so a slot that is being moved does.
 */
class Probe extends Requests {
  constructor(
    encoder: Encoder,
    lockPlaces: LockPlaces,
    private readonly absentKey: string,
  ) {
    super(encoder, lockPlaces)
  }

  override encode(stamp: Stamp): Command {
    const command = super.encode(stamp)
    command.keys.push(this.absentKey)
    return command
  }
}

/**
 * Gathers the requests of an event-loop turn into one script call, for one Redis or one hash tag of a Cluster.
 * While Redis is down, it leaves them unanswered at once.
 */
export class Batcher implements ChainingStore {
  readonly #lockPlaces = new LockPlaces()
  readonly #encoder: Encoder
  readonly channel: Channel
  #newest: Requests | undefined
  /** While the callers of a batch that was just answered are running: how many they are. Else 0. */
  #resumed = 0
  /** One of those callers has started a batch. */
  #askedAgain = false
  /** The newest batch is not from such callers, but the one before it was. */
  #isBehindFollowUp = false
  /** How many replies have come since the last request that was not from one of those callers. */
  #closedRounds = 0
  /** How many requests in a row came while no other was waiting or in flight. */
  #loneStreak = 0
  /** Under a hash tag, callers go on to other batchers, whose batches are small already. */
  readonly #isTagged: boolean

  constructor(
    connection: Connection,
    readonly start: string,
    timeoutMs: number,
    listener: ChannelListener,
  ) {
    this.#encoder = new Encoder(start, randomBytes(9).toString('base64url'), this.#lockPlaces)
    this.#isTagged = hasTag(start)
    const newProbe = () => new Probe(this.#encoder, this.#lockPlaces, clockKey(start))
    this.channel = new Channel(connection, timeoutMs, listener, newProbe)
  }

  decide(checks: readonly Check[], mode: Mode): Eventually<readonly Outcome[]> {
    return this.decideThen(checks, mode, asIs)
  }

  decideThen<T>(
    checks: readonly Check[],
    mode: Mode,
    next: (outcomes: readonly Outcome[]) => T,
  ): Eventually<T> {
    if (this.channel.isDown) return next(checks.map(this.channel.isElsewhere ? elsewhere : unanswered))
    return this.#add(new Request(checks, mode, undefined, next))
  }

  adjust(adjustment: Adjustment): Eventually<Adjusted> {
    if (this.channel.isDown) return NOT_REACHED
    return this.#add(new Request([adjustment.check], PEEK, adjustment, adjustedOf))
  }

  #add<T>(request: Request<T>): Promise<T> {
    const channel = this.channel
    const weight = weightOf(request)
    if (this.#newest && !this.#newest.sealed && this.#newest.weight + weight > BATCH_WEIGHT) channel.flush()
    let batch = this.#newest
    if (this.#resumed === 0) this.#closedRounds = 0
    this.#loneStreak = channel.isIdle && (!batch || batch.sealed) ? this.#loneStreak + 1 : 0
    const leavesNow = this.#loneStreak > LONE_STREAK && !this.#isTagged
    if (!batch || batch.sealed || batch.weight + weight > BATCH_WEIGHT) {
      this.#askedAgain = this.#resumed > 0
      this.#isBehindFollowUp = !this.#askedAgain && batch?.isFollowUp === true
      batch = this.#newest = new Requests(this.#encoder, this.#lockPlaces, this.#resume)
      batch.isFollowUp = this.#askedAgain
      channel.add(batch, this.#askedAgain || leavesNow)
    }
    const answer = batch.add(request, weight)
    if (leavesNow || batch.weight >= BATCH_WEIGHT || this.#leavesEarly(batch.requests.length)) channel.flush()
    return answer
  }

  /**
   * A batch does not wait for the end of the turn while Redis is idle, or has only a follow-up to answer. Without the
   * second case, a server's requests bunch up in one batch for both their stages, and it has nothing to do meanwhile.
   */
  #leavesEarly(requests: number): boolean {
    if (this.channel.isIdle) return requests >= this.#earlySize()
    return requests >= EARLY_BATCH_REQUESTS && this.#isBehindFollowUp && this.channel.inFlight === 1
  }

  /**
   * How many requests leave early while Redis is idle. Callers who work through a list ask again as soon as they
   * are answered. In one batch, they and Redis would take turns; in two halves, both work all the time.
   * A server has other requests to read meanwhile, so there the callers of a small reply go on in one batch.
   */
  #earlySize(): number {
    const half = Math.ceil(this.#resumed / 2)
    if (half < MIN_HALF || half >= EARLY_BATCH_REQUESTS) return EARLY_BATCH_REQUESTS
    return this.#closedRounds < CLOSED_ROUNDS ? Math.max(this.#resumed, EARLY_BATCH_REQUESTS) : half
  }

  readonly #resume = (requests: number): void => {
    if (this.#isTagged || this.#loneStreak > LONE_STREAK) return
    // It runs once the promises that are about to be resolved have run theirs.
    if (this.#resumed === 0) nextTick(this.#afterCallers)
    this.#resumed += requests
    if (this.#closedRounds < CLOSED_ROUNDS) this.#closedRounds++
  }

  /** What the callers have asked need not wait for the end of the event loop's turn. */
  readonly #afterCallers = () => {
    this.#resumed = 0
    if (this.#askedAgain) this.channel.flush()
    this.#askedAgain = false
  }
}
