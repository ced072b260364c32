import type { Batch, Reading } from './batch.js'
import { Breaker } from './breaker.js'
import { isCrossSlot, withoutSecrets } from './causes.js'
import { type Connection, POLL_MS } from './connection.js'
import { Flight, Flights, NO_DEADLINE } from './flights.js'
import { MAX_IN_FLIGHT, Pace } from './pace.js'
import { Sender } from './sender.js'
import { elapsedMs, setTimeout } from './timers.js'
import { Watchdog } from './watchdog.js'

export interface ChannelListener {
  /** Called when an outage starts, and again whenever a probe finds that it goes on. */
  down(channel: Channel, cause: Error): void
  up(channel: Channel): void
  roundTrip(ms: number): void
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
  #scheduled = false
  /** Nothing is sent until a timer or a first connection ends this. */
  #held = false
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
    this.#watchdog = new Watchdog(
      timeoutMs,
      () => this.#giveUp(connection.notReady() ?? new Error(`no reply within ${timeoutMs} ms`)),
      () => this.#isMovingUp(),
    )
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
    return this.#flights.sent.length === 0
  }

  /** Queues a batch. It leaves at the end of this turn of the event loop, or at `flush`, which the caller may promise. */
  add(batch: Batch, willFlush: boolean): void {
    this.#flights.add(new Flight(batch))
    if (!willFlush) this.#flushSoon()
  }

  /** Sends what is queued now, as far as there is room. */
  flush(): void {
    if (this.#held || !this.#flights.hasWaiting) return
    const starting = this.connection.firstConnection()
    if (starting) {
      this.#watchdog.stop()
      this.#hold(starting)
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
        finish: () => resolve(flight.failure),
      }
      const flight = new Flight(batch, true)
      this.#flights.add(flight)
      this.#flushSoon()
    })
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

  #hold(until: Promise<unknown>): void {
    this.#held = true
    void until.then(() => {
      this.#held = false
      this.flush()
    })
  }

  #pause(ms: number): void {
    if (!this.#held) this.#hold(new Promise((resolve) => setTimeout(resolve, ms)))
  }

  /** The watchdog runs on, so requests wait for a new connection no longer than for a reply. */
  #awaitConnection(): void {
    this.connection.client.hurry?.()
    this.#pace.forgetClock()
    this.#pause(POLL_MS)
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
    this.#flights.land(flight)
    this.listener.roundTrip(now - flight.sentAt)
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

  #setPace({ sentAt, deadline }: Flight, { now: redisNow, again }: Reading, now: number): void {
    if (redisNow === undefined) return
    if (again && deadline !== 0 && redisNow > deadline) {
      const pauseMs = this.#pace.late(sentAt, redisNow, now)
      if (pauseMs > 0) this.#pause(pauseMs)
    } else this.#pace.onTime(sentAt, redisNow, now, this.#flights.hasWaiting)
  }

  #receiveError(flight: Flight, error: unknown): void {
    if (!this.#flights.sent.includes(flight)) return
    if (this.connection.recoversFrom(error)) {
      // Redis has not answered, so the watchdog runs on. The client may not know yet that it is disconnected.
      this.#pause(POLL_MS)
    } else if (this.#sender.adapt(flight, error)) {
      this.#heard(flight, elapsedMs())
    } else {
      this.#fail(flight, error)
      return
    }
    this.#flights.land(flight)
    this.#flights.sendAgain(flight)
    this.flush()
  }

  /** Only the oldest batch ends a silence: a client can lose one command and go on with the rest. */
  #heard(flight: Flight, now: number): void {
    if (flight === this.#flights.sent[0]) this.#watchdog.restart(now)
  }

  /** The client may be shared. While Redis answers what others sent before us, we are only queueing. */
  #isMovingUp(): boolean {
    const oldest = this.#flights.sent[0]
    if (!oldest) return false
    oldest.isMovingUp ??= this.connection.client.follow(oldest.command!.keys[0]!, oldest.command!.args[0]!)
    return oldest.isMovingUp()
  }

  #finish(flight: Flight, failure?: Error): void {
    this.#flights.freeSlotOf(flight)
    flight.failure = failure
    flight.batch.finish()
    if (!this.isIdle || this.#flights.hasWaiting) return
    this.#watchdog.stop()
    this.#pace.rest()
    this.#onDrained?.()
  }

  /** Redis answered with an error. The other batches in flight may still get their answers. */
  #fail(flight: Flight, error: unknown): void {
    const cause = withoutSecrets(error)
    this.#flights.land(flight)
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
    for (const flight of [...failed, ...waiting]) this.#finish(flight, cause)
  }

  #report(cause: Error): void {
    if (this.#closed) return
    this.#cause = cause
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
