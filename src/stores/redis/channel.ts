import { elapsedMs } from '../../base/timers.js'
import type { Batch, Reading } from './batch.js'
import { Breaker } from './breaker.js'
import { isCrossSlot, isElsewhere, isSlotMoving, withoutSecrets } from './causes.js'
import { type Connection, POLL_MS } from './connection.js'
import { Diagnosis } from './diagnosis.js'
import { Flight, Flights, NO_DEADLINE } from './flights.js'
import { Hold } from './hold.js'
import { MAX_IN_FLIGHT, Pace } from './pace.js'
import { Sender } from './sender.js'
import { Watchdog } from './watchdog.js'

/** How soon a batch goes again while its slot is being moved. */
const MOVING_RETRY_MS = 20

export interface ChannelListener {
  /** Called when an outage starts, and again whenever a probe finds that it goes on. */
  down(channel: Channel, cause: Error): void
  up(channel: Channel): void
  roundTrip(ms: number): void
  /** Requests have had no reply for a part of the timeout. */
  slow(): void
  /** They have had none for all of it. */
  silent(): void
  /** The server takes only scripts whose keys share a hash slot. */
  needsTags?(): void
}

/**
 * Carries batches, in order, to one Redis or to one hash tag of a Cluster. It keeps their deadlines, sends them
 * again when that is safe, and gives up on them when Redis has failed.
 */
export class Channel {
  readonly #watchdog: Watchdog
  readonly #breaker: Breaker
  readonly #pace: Pace
  readonly #sender: Sender
  readonly #flights = new Flights()
  readonly #diagnosis: Diagnosis
  readonly #hold = new Hold(() => this.flush())
  /** It is down although Redis is up, because its keys are on another node or on their way there. */
  isElsewhere = false
  #scheduled = false
  #cause: Error | undefined
  #onDrained: (() => void) | undefined
  #closed: Promise<void> | undefined

  /** `newProbe` makes a batch that decides nothing, and fails wherever a real one would. */
  constructor(
    private readonly connection: Connection,
    timeoutMs: number,
    private readonly listener: ChannelListener,
    private readonly newProbe: () => Batch,
  ) {
    this.#sender = new Sender(connection)
    this.#pace = new Pace(timeoutMs, connection.client.reorders ? 1 : MAX_IN_FLIGHT)
    this.#diagnosis = new Diagnosis(connection, this.#flights.sent, timeoutMs)
    this.#watchdog = new Watchdog(timeoutMs, {
      overheard: () => this.#diagnosis.isMovingUp(),
      onSlow: () => {
        this.#diagnosis.lookForMove()
        if (!this.#flights.sent[0]?.isProbe) listener.slow()
      },
      onTooLong: () => {
        this.#giveUp(this.#diagnosis.cause())
        listener.silent()
      },
    })
    this.#breaker = new Breaker({
      isConnected: () => this.#isConnected(),
      reconnect: () => connection.client.reconnect?.(),
      probe: () => this.#probe(),
      onUp: () => listener.up(this),
    })
  }

  /** Redis has failed, or the channel is closed. Add nothing while this holds. */
  get isDown(): boolean {
    return this.#breaker.isOpen
  }

  get isIdle(): boolean {
    return this.inFlight === 0
  }

  get inFlight(): number {
    return this.#flights.sent.length
  }

  /** Queues a batch. It leaves at the end of this turn of the event loop, or at `flush`, which the caller may promise. */
  add(batch: Batch, willFlush: boolean): void {
    this.#flights.add(new Flight(batch))
    if (!willFlush) this.#flushSoon()
  }

  /** Sends what is queued now, as far as there is room. */
  flush(): void {
    if (this.#hold.isOn || !this.#flights.hasWaiting) return
    const starting = this.connection.firstConnection()
    if (starting) {
      this.#watchdog.stop()
      this.#hold.until(starting)
      return
    }
    const now = elapsedMs()
    if (!this.#watchdog.isRunning) this.#watchdog.restart(now)
    const status = this.connection.status()
    if (status === 'down') this.#giveUp(this.connection.notReady()!)
    else if (status === 'connecting') this.#awaitConnection()
    else {
      while (this.#flights.sent.length < this.#pace.room && this.#flights.hasWaiting) {
        this.#send(this.#flights.next(), now)
      }
    }
  }

  /** Makes a round trip that decides nothing, and resolves with why it failed, if it did. */
  check(): Promise<Error | undefined> {
    if (this.isDown) return Promise.resolve(this.#cause ?? new Error('this limiter is closed'))
    return new Promise((resolve) => {
      const probe = this.newProbe()
      const batch: Batch = {
        weight: 0,
        encode: (stamp) => probe.encode(stamp),
        read: (reply, serial) => probe.read(reply, serial),
        finish: resolve,
      }
      this.#flights.add(new Flight(batch, true))
      this.#flushSoon()
    })
  }

  /** Redis may have failed, since it keeps another channel waiting. Finds out before a request has to. */
  suspect(): void {
    if (this.isIdle && !this.#flights.hasWaiting) void this.check()
  }

  /** Another channel has found Redis silent. If this one is half way there, it takes no more requests either. */
  downIfSilent(): void {
    if (!this.isDown && this.#watchdog.isHalfOver) this.#trip(this.#diagnosis.cause(), false, [])
  }

  /** Lets the batches that were added already finish. */
  close(): Promise<void> {
    this.#breaker.stop()
    this.#closed ??= new Promise<void>((resolve) => {
      if (this.#flights.hasWaiting || !this.isIdle) this.#onDrained = resolve
      else resolve()
    })
    return this.#closed
  }

  #flushSoon(): void {
    if (this.#scheduled) return
    this.#scheduled = true
    this.connection.soon(this.#flushScheduled)
  }

  readonly #flushScheduled = () => {
    this.#scheduled = false
    this.flush()
  }

  /** While requests wait their turn in a crowd, Redis must go on showing that it is there. */
  readonly #heartbeat = () => {
    if (!this.isIdle) return
    if (this.connection.status() !== 'ready') return this.#hold.end()
    const now = elapsedMs()
    if (!this.#watchdog.isRunning) this.#watchdog.restart(now)
    this.#send(this.#flights.outOfTurn(this.newProbe()), now)
  }

  /** The watchdog runs on, so requests wait for a new connection no longer than for a reply. */
  #awaitConnection(): void {
    this.connection.client.hurry?.()
    this.#pace.forgetClock()
    this.#hold.for(POLL_MS)
  }

  #send(flight: Flight, now: number): void {
    this.#flights.sent.push(flight)
    flight.sentAt = now
    flight.now = this.#pace.redisNow(now)
    flight.deadline = flight.isProbe
      ? NO_DEADLINE
      : this.#pace.deadline(now, this.#watchdog.endsAt, this.#flights.load)
    flight.isMovingUp = undefined
    this.#sender.run(flight).then(
      (reply) => this.#receive(flight, reply),
      (error: unknown) => this.#receiveError(flight, error),
    )
  }

  #receive(flight: Flight, reply: unknown): void {
    if (!this.#flights.sent.includes(flight)) return
    const now = elapsedMs()
    let reading: Reading
    try {
      reading = flight.batch.read(reply, flight.serial)
    } catch (error) {
      this.#fail(flight, error)
      return
    }
    this.#sender.worked(flight)
    this.#heard(flight, now)
    this.#flights.stopAwaiting(flight)
    if (!flight.isProbe) this.listener.roundTrip(now - flight.sentAt)
    this.#setPace(flight, reading, now)
    if (reading.again) this.#flights.sendAgain(flight)
    else {
      this.#finish(flight)
      if (!flight.isProbe) this.#breaker.succeeded()
    }
    // Redis is not silent while nothing is asked of it.
    if (this.isIdle) this.#watchdog.stop()
    if (this.#flights.hasComplete) this.flush()
    else if (this.#flights.hasWaiting) this.#flushSoon()
  }

  #setPace({ sentAt, deadline, isOutOfTurn }: Flight, { now: redisNow, again }: Reading, now: number): void {
    if (redisNow === undefined) return
    if (isOutOfTurn) this.#pace.heartbeat(sentAt, redisNow, now)
    else if (again && deadline !== 0 && redisNow > deadline) {
      const pauseMs = this.#pace.late(sentAt, redisNow, now)
      if (pauseMs > 0) this.#hold.for(pauseMs, this.#heartbeat)
    } else this.#pace.onTime(sentAt, redisNow, now, this.#flights.hasWaiting)
  }

  #receiveError(flight: Flight, error: unknown): void {
    if (!this.#flights.sent.includes(flight)) return
    if (this.connection.recoversFrom(error)) {
      // Redis has not answered, so the watchdog runs on. The client may not know yet that it is disconnected.
      if (!this.#hold.isOn) this.#sender.afterDrop()
      this.#hold.for(POLL_MS)
    } else if (isSlotMoving(error)) {
      // Here too the watchdog runs on. Batches go one at a time, so that no later one can end the silence.
      this.#diagnosis.slotIsMoving()
      this.#pace.forgetClock()
      this.#hold.for(MOVING_RETRY_MS)
    } else if (this.#sender.adapt(flight, error)) {
      this.#heard(flight, elapsedMs())
    } else {
      this.#fail(flight, error)
      return
    }
    this.#flights.stopAwaiting(flight)
    this.#flights.sendAgain(flight)
    this.flush()
  }

  /** Only the oldest batch ends a silence: a client can lose one command and go on with the rest. */
  #heard(flight: Flight, now: number): void {
    if (flight === this.#flights.sent[0]) this.#watchdog.restart(now)
  }

  #finish(flight: Flight, failure?: Error): void {
    this.#flights.freeSlotOf(flight)
    flight.batch.finish(failure)
    if (!this.isIdle || this.#flights.hasWaiting) return
    this.#watchdog.stop()
    this.#pace.rest()
    this.#onDrained?.()
  }

  /** Redis answered with an error. The other batches in flight may still get their answers. */
  #fail(flight: Flight, error: unknown): void {
    const cause = withoutSecrets(error)
    this.#flights.stopAwaiting(flight)
    this.#trip(cause, !this.connection.notReady(), [flight])
  }

  #giveUp(cause: Error): void {
    this.#trip(cause, false, this.#flights.sent.splice(0))
  }

  #trip(cause: Error, refused: boolean, failed: Flight[]): void {
    const waiting = this.#flights.takeWaiting()
    const wasDown = this.isDown
    this.#breaker.trip(refused)
    if (!wasDown) this.#report(cause)
    if (this.#hold.isOn) this.#hold.end()
    for (const flight of [...failed, ...waiting]) this.#finish(flight, cause)
  }

  #report(cause: Error): void {
    if (this.#closed) return
    this.#cause = cause
    this.isElsewhere = isElsewhere(cause)
    if (isCrossSlot(cause) && this.listener.needsTags) this.listener.needsTags()
    else this.listener.down(this, cause)
  }

  #isConnected(): boolean {
    const cause = this.connection.notReady()
    if (cause && this.connection.client.cause()) this.#report(cause)
    return !cause
  }

  /** Probes go around the queue and the watchdog: nobody waits for them. */
  async #probe(): Promise<boolean> {
    const flight = this.#flights.outOfTurn(this.newProbe())
    for (;;) {
      try {
        flight.batch.read(await this.#sender.run(flight), flight.serial)
        this.#sender.worked(flight)
        // This may be another server, with another clock and none of our scripts.
        this.#pace.forgetClock()
        this.#sender.forgetScripts()
        return true
      } catch (error) {
        if (this.connection.recoversFrom(error) || !this.isDown) return false
        if (this.#sender.adapt(flight, error) && !this.connection.notReady()) continue
        this.#report(withoutSecrets(error))
        return false
      }
    }
  }
}
