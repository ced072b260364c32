import { Breaker } from './breaker.js'
import { isCrossSlot, isMissingScript, isRefusedInScript, withoutSecrets } from './causes.js'
import { type Connection, POLL_MS, shaOf } from './connection.js'
import { MAX_IN_FLIGHT, Pace } from './pace.js'
import { elapsedMs, setTimeout } from './timers.js'
import { Watchdog } from './watchdog.js'

const NO_DEADLINE = Number.POSITIVE_INFINITY
/** What a script call costs Redis besides its checks, in plain checks. */
const CALL_WEIGHT = 4

/** What the channel tells a batch each time that it sends it. */
export interface Stamp {
  /** The same on every sending of one batch, and never used for another. */
  readonly serial: number
  /** Which receipt it writes. No two batches in flight have the same. */
  readonly slot: number
  /** Redis's time, as far as it is known here. It errs low. */
  readonly now: number
  /** On Redis's clock. After it, the script must change nothing and only tell the time. */
  readonly deadline: number
  /** This server refuses TIME in scripts. */
  readonly clockFromTtl: boolean
}

export interface Command {
  readonly script: string
  readonly keys: string[]
  /** The first tells this command from others. */
  readonly args: string[]
}

export interface Reading {
  /** Redis's time. */
  readonly now: number
  /** The batch was not decided, and must be sent again. */
  readonly again: boolean
}

/** One script call. The channel does not know what is in it. */
export interface Batch {
  /** How long it holds Redis, in plain checks. */
  readonly weight: number
  /** Called for each sending. Nothing may join the batch after the first. */
  encode(stamp: Stamp): Command
  /** Throws if the reply is to some other command. */
  read(reply: unknown, serial: number): Reading
  /** Tells whether it can be sent in another form, after an error that changed nothing. */
  adapt?(error: unknown): boolean
  /** Called once, last: after the reply that decided it, or when there will be none. */
  finish(): void
}

export interface ChannelListener {
  /** Called when an outage starts, and again whenever a probe finds that it goes on. */
  down(channel: Channel, cause: Error): void
  up(channel: Channel): void
  roundTrip(ms: number): void
  /** The server takes only scripts whose keys share a hash slot. */
  needsTags?(): void
}

/** A batch on its way. */
class Flight implements Stamp {
  serial = 0
  slot = 0
  now = 0
  deadline = 0
  clockFromTtl = false
  sentAt = 0
  command: Command | undefined
  /** Tells whether Redis is working through the commands ahead of it. */
  isMovingUp: (() => boolean) | undefined
  /** Why it was given up on. */
  failure: Error | undefined
  next: Flight | undefined

  constructor(
    readonly batch: Batch,
    readonly isProbe = false,
  ) {}
}

/**
 * Carries batches, in order, to one Redis or to one hash tag of a Cluster. It keeps their deadlines, sends them
 * again when that is safe, and gives up on them when Redis has failed.
 */
export class Channel {
  readonly #watchdog: Watchdog
  readonly #breaker: Breaker
  readonly #pace: Pace
  /** In the order in which they were last sent. */
  readonly #inFlight: Flight[] = []
  /** Those to be sent again, oldest first. They keep their serial and slot, so a receipt can answer for them. */
  readonly #again: Flight[] = []
  /** Those not yet sent, as a linked queue. */
  #first: Flight | undefined
  #last: Flight | undefined
  readonly #freeSlots = Array.from({ length: MAX_IN_FLIGHT }, (_, slot) => slot)
  /** The scripts that have been sent whole, with their digests. */
  readonly #sent = new Map<string, string>()
  #serial = 0
  #clockFromTtl = false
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
    return this.#inFlight.length === 0
  }

  /** Queues a batch. It leaves at the end of this turn of the event loop, or at `flush`, which the caller may promise. */
  add(batch: Batch, willFlush: boolean): void {
    this.#enqueue(new Flight(batch))
    if (!willFlush) this.#flushSoon()
  }

  /** Sends what is queued now, as far as there is room. */
  flush(): void {
    if (this.#held || !this.#hasWaiting()) return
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
      while (this.#inFlight.length < this.#pace.room && this.#hasWaiting()) {
        this.#send(this.#again.shift() ?? this.#dequeue(), now)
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
      this.#enqueue(flight)
      this.#flushSoon()
    })
  }

  /** Lets the batches that were added already finish. */
  close(): Promise<void> {
    this.#breaker.stop()
    this.#closed ??= new Promise<void>((resolve) => {
      if (this.#hasWaiting() || !this.isIdle) this.#onDrained = resolve
      else resolve()
    })
    return this.#closed
  }

  #hasWaiting(): boolean {
    return this.#first !== undefined || this.#again.length > 0
  }

  #enqueue(flight: Flight): void {
    if (this.#last) this.#last.next = flight
    else this.#first = flight
    this.#last = flight
  }

  #dequeue(): Flight {
    const flight = this.#first!
    this.#first = flight.next
    if (!this.#first) this.#last = undefined
    flight.next = undefined
    flight.slot = this.#freeSlots.pop()!
    flight.serial = ++this.#serial
    return flight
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
    this.#inFlight.push(flight)
    flight.sentAt = now
    flight.now = this.#pace.redisNow(now)
    flight.deadline = flight.isProbe
      ? NO_DEADLINE
      : this.#pace.deadline(now, this.#watchdog.endsAt, this.#load())
    flight.isMovingUp = undefined
    this.#run(flight).then(
      (reply) => this.#receive(flight, reply),
      (error: unknown) => this.#receiveError(flight, error),
    )
  }

  #load(): number {
    let load = 0
    for (const { batch } of this.#inFlight) load += CALL_WEIGHT + batch.weight
    return load
  }

  /** A script goes whole the first time, so that no batch is overtaken while Redis asks for it. */
  #run(flight: Flight): Promise<unknown> {
    flight.clockFromTtl ||= this.#clockFromTtl
    flight.command = flight.batch.encode(flight)
    const { script, keys, args } = flight.command
    const sha = this.#sent.get(script)
    if (sha) return this.connection.client.run('evalsha', sha, keys, args)
    this.#sent.set(script, shaOf(script))
    return this.connection.client.run('eval', script, keys, args)
  }

  #receive(flight: Flight, reply: unknown): void {
    if (!this.#inFlight.includes(flight)) return
    const now = elapsedMs()
    let reading: Reading
    try {
      reading = flight.batch.read(reply, flight.serial)
    } catch (error) {
      this.#fail(flight, error)
      return
    }
    this.#clockFromTtl ||= flight.clockFromTtl
    this.#heard(flight, now)
    this.#leave(flight)
    this.listener.roundTrip(now - flight.sentAt)

    if (reading.again && flight.deadline !== 0 && reading.now > flight.deadline) {
      const pauseMs = this.#pace.late(flight.sentAt, reading.now, now)
      if (pauseMs > 0) this.#pause(pauseMs)
    } else this.#pace.onTime(flight.sentAt, reading.now, now, this.#hasWaiting())
    if (reading.again) this.#sendAgain(flight)
    else {
      this.#finish(flight)
      if (!flight.isProbe) this.#breaker.succeeded()
    }
    // Redis is not silent while nothing is asked of it.
    if (this.isIdle) this.#watchdog.stop()
    // Only the last batch can still grow.
    if (this.#again.length > 0 || this.#first?.next) this.flush()
    else if (this.#first) this.#flushSoon()
  }

  #receiveError(flight: Flight, error: unknown): void {
    if (!this.#inFlight.includes(flight)) return
    if (this.connection.recoversFrom(error)) {
      // Redis has not answered, so the watchdog runs on. The client may not know yet that it is disconnected.
      this.#pause(POLL_MS)
    } else if (this.#adapt(flight, error)) {
      this.#heard(flight, elapsedMs())
    } else {
      this.#fail(flight, error)
      return
    }
    this.#leave(flight)
    this.#sendAgain(flight)
    this.flush()
  }

  /** Tells whether the flight can be sent in another form, which Redis may take. */
  #adapt(flight: Flight, error: unknown): boolean {
    if (isMissingScript(error)) {
      this.#sent.clear()
      return true
    }
    if (flight.batch.adapt?.(error)) return true
    // The command that was refused may be TIME. A batch that could have written something is not tried twice.
    if (flight.clockFromTtl || !isRefusedInScript(error) || !(flight.isProbe || flight.deadline === 0))
      return false
    flight.clockFromTtl = true
    return true
  }

  /** Only the oldest batch ends a silence: a client can lose one command and go on with the rest. */
  #heard(flight: Flight, now: number): void {
    if (flight === this.#inFlight[0]) this.#watchdog.restart(now)
  }

  /** The client may be shared. While Redis answers what others sent before us, we are only queueing. */
  #isMovingUp(): boolean {
    const oldest = this.#inFlight[0]
    if (!oldest) return false
    oldest.isMovingUp ??= this.connection.client.follow(oldest.command!.keys[0]!, oldest.command!.args[0]!)
    return oldest.isMovingUp()
  }

  #leave(flight: Flight): void {
    if (flight === this.#inFlight[0]) this.#inFlight.shift()
    else this.#inFlight.splice(this.#inFlight.indexOf(flight), 1)
  }

  #sendAgain(flight: Flight): void {
    this.#again.push(flight)
    this.#again.sort((a, b) => a.serial - b.serial)
  }

  #finish(flight: Flight, failure?: Error): void {
    if (flight.serial > 0) this.#freeSlots.push(flight.slot)
    flight.failure = failure
    flight.batch.finish()
    if (!this.isIdle || this.#hasWaiting()) return
    this.#watchdog.stop()
    this.#pace.rest()
    this.#onDrained?.()
  }

  /** Redis answered with an error. The other batches in flight may still get their answers. */
  #fail(flight: Flight, error: unknown): void {
    const cause = withoutSecrets(error)
    this.#leave(flight)
    this.#trip(cause, !this.connection.notReady(), [flight])
  }

  #giveUp(cause: Error): void {
    this.#trip(cause, false, this.#inFlight.splice(0))
  }

  #trip(cause: Error, refused: boolean, failed: Flight[]): void {
    failed.push(...this.#again.splice(0))
    for (let flight = this.#first; flight; flight = flight.next) failed.push(flight)
    this.#first = this.#last = undefined
    const wasDown = this.isDown
    this.#breaker.trip(refused)
    if (!wasDown) this.#report(cause)
    for (const flight of failed) this.#finish(flight, cause)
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
    const flight = new Flight(this.newProbe(), true)
    flight.slot = MAX_IN_FLIGHT
    flight.serial = ++this.#serial
    flight.deadline = NO_DEADLINE
    for (;;) {
      try {
        flight.batch.read(await this.#run(flight), flight.serial)
        this.#clockFromTtl ||= flight.clockFromTtl
        // This may be another server, with another clock and none of our scripts.
        this.#pace.forgetClock()
        this.#sent.clear()
        return true
      } catch (error) {
        if (this.connection.recoversFrom(error) || !this.isDown) return false
        if (this.#adapt(flight, error) && !this.connection.notReady()) continue
        this.#report(withoutSecrets(error))
        return false
      }
    }
  }
}
