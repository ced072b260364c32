import { messageOf } from '../../base/errors.js'
import { Breaker } from './breaker.js'
import type { Exchange } from './client.js'
import { type Connection, shaOf } from './connection.js'
import { Watchdog } from './watchdog.js'

/** Further batches wait here, where an outage can drop them, and not in the client or the socket. */
const MAX_IN_FLIGHT = 32

/** What the channel tells a batch each time that it sends it. */
export interface Stamp {
  /** The same on every sending of one batch, and never used for another. */
  readonly serial: number
  /** Which receipt it writes. No two batches in flight have the same. */
  readonly slot: number
  /** On Redis's clock. After it, the script must change nothing and only tell the time. */
  readonly deadline: number
  /** This server refuses TIME in scripts. */
  readonly clockFromTtl: boolean
}

export interface Command {
  readonly script: string
  readonly keys: string[]
  readonly argument: Buffer
}

export interface Reading {
  /** Redis's time. */
  readonly now: number
  /** The batch was not decided, and must be sent again. */
  readonly again: boolean
}

/** One script call. The channel does not know what is in it. */
export interface Batch {
  /** Called for each sending. Nothing may join the batch after the first. */
  encode(stamp: Stamp): Command
  /** Throws if the reply is to some other command. */
  read(reply: unknown, serial: number): Reading
  /** Called once, last: after the reply that decided it, or when there will be none. */
  finish(): void
}

export interface ChannelListener {
  down(channel: Channel, cause: Error): void
  up(channel: Channel): void
  roundTrip(ms: number): void
}

/** A batch on its way. */
class Flight implements Stamp {
  serial = 0
  slot = 0
  deadline = 0
  clockFromTtl = false
  sentAt = 0
  /** Grows each time that it comes too late to a Redis that is slow but not silent. */
  graceMs = 0
  next: Flight | undefined

  constructor(readonly batch: Batch) {}
}

/**
 * Carries batches, in order, to one Redis or to one hash tag of a Cluster. It keeps their deadlines, sends them
 * again when that is safe, and gives up on them when Redis has failed.
 */
export class Channel {
  readonly #watchdog: Watchdog
  readonly #breaker: Breaker
  /** In the order in which they were last sent. */
  readonly #inFlight: Flight[] = []
  readonly #exchange: Exchange = { sentAt: 0, answeredAt: 0 }
  readonly #freeSlots = Array.from({ length: MAX_IN_FLIGHT }, (_, slot) => slot)
  /** The scripts that have been sent whole, with their digests. */
  readonly #sent = new Map<string, string>()
  /** The batches not yet sent, as a linked queue. */
  #first: Flight | undefined
  #last: Flight | undefined
  #scheduled = false
  #serial = 0
  /** Redis's clock less `performance.now()`, erring low. */
  #clockOffset = Date.now() - performance.now()
  #onDrained: (() => void) | undefined
  #closed: Promise<void> | undefined

  /** `newProbe` makes a batch that decides nothing, and fails wherever a real one would. */
  constructor(
    private readonly connection: Connection,
    private readonly timeoutMs: number,
    private readonly listener: ChannelListener,
    private readonly newProbe: () => Batch,
  ) {
    this.#watchdog = new Watchdog(
      timeoutMs,
      () => this.#giveUp(),
      () => this.#queueMovedAt(),
    )
    this.#breaker = new Breaker({
      isConnected: () => !connection.notReady(),
      reconnect: () => connection.client.reconnect?.(),
      probe: () => this.#probe(),
      onDown: (cause) => listener.down(this, cause),
      onUp: () => listener.up(this),
    })
    connection.client.exchanges.add(this.#exchange)
  }

  /** Redis has failed, or the channel is closed. Add nothing while this holds. */
  get isDown(): boolean {
    return this.#breaker.isOpen
  }

  get isIdle(): boolean {
    return this.#inFlight.length === 0
  }

  /** Queues a batch. It leaves at the end of this turn of the event loop, or at `flush`. */
  add(batch: Batch): void {
    const flight = new Flight(batch)
    if (this.#last) this.#last.next = flight
    else this.#first = flight
    this.#last = flight
    this.#flushSoon()
  }

  /** Sends what is queued now, as far as there is room. */
  flush(): void {
    if (this.connection.firstConnection()) this.#flushSoon()
    else while (this.#first && this.#freeSlots.length > 0) this.#launch(this.#first)
  }

  /** Lets the batches that were added already finish. */
  close(): Promise<void> {
    this.#breaker.stop()
    this.#closed ??= new Promise<void>((resolve) => {
      if (this.#first || !this.isIdle) this.#onDrained = resolve
      else resolve()
    }).then(() => void this.connection.client.exchanges.delete(this.#exchange))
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

  #launch(flight: Flight): void {
    this.#first = flight.next
    if (!this.#first) this.#last = undefined
    if (this.isIdle) this.#watchdog.restart(performance.now())
    this.#inFlight.push(flight)
    flight.next = undefined
    flight.slot = this.#freeSlots.pop()!
    flight.serial = ++this.#serial
    this.#send(flight)
  }

  #send(flight: Flight): void {
    const cause = this.connection.notReady()
    if (cause) {
      this.#fail(flight, cause)
      return
    }
    flight.sentAt = performance.now()
    // Redis refuses the batch from the first moment at which we might have given up on it.
    flight.deadline = this.#watchdog.endsAt + flight.graceMs + this.#clockOffset
    this.#run(flight).then(
      (reply) => this.#receive(flight, reply),
      (error: Error) => this.#refused(flight, error),
    )
  }

  /** A script goes whole the first time, so that no batch is overtaken while Redis asks for it. */
  #run(flight: Flight): Promise<unknown> {
    const { script, keys, argument } = flight.batch.encode(flight)
    const sha = this.#sent.get(script)
    if (sha) return this.connection.client.run('evalsha', sha, keys, [argument])
    this.#sent.set(script, shaOf(script))
    return this.connection.client.run('eval', script, keys, [argument])
  }

  #receive(flight: Flight, reply: unknown): void {
    if (!this.#inFlight.includes(flight)) return
    const receivedAt = performance.now()
    let reading: Reading
    try {
      reading = flight.batch.read(reply, flight.serial)
    } catch (error) {
      this.#fail(flight, error as Error)
      return
    }
    this.#clockOffset = reading.now - receivedAt
    this.listener.roundTrip(receivedAt - flight.sentAt)
    if (reading.again) {
      this.#sendAgain(flight)
      flight.graceMs = 2 * flight.graceMs + this.timeoutMs
      return
    }
    this.#heard(flight, receivedAt)
    this.#land(flight)
    this.#breaker.succeeded()
    // Only the last batch can still grow.
    if (this.#first?.next) this.flush()
    else if (this.#first) this.#flushSoon()
  }

  #refused(flight: Flight, error: Error): void {
    const scriptIsGone = messageOf(error).includes('NOSCRIPT')
    if (scriptIsGone) this.#sent.clear()
    if (scriptIsGone && this.#inFlight.includes(flight)) this.#sendAgain(flight)
    else this.#fail(flight, error)
  }

  /** Only the oldest batch ends a silence: a client can lose one command and go on with the rest. */
  #heard(flight: Flight, now: number): void {
    this.#exchange.sentAt = flight.sentAt
    this.#exchange.answeredAt = now
    if (flight === this.#inFlight[0]) this.#watchdog.restart(now)
  }

  #sendAgain(flight: Flight): void {
    this.#heard(flight, performance.now())
    this.#inFlight.splice(this.#inFlight.indexOf(flight), 1)
    this.#inFlight.push(flight)
    this.#send(flight)
  }

  /** Channels share connections. While Redis answers what others sent before us, we are only queueing. */
  #queueMovedAt(): number {
    const waitingSince = this.#inFlight[0]!.sentAt
    let movedAt = 0
    for (const { sentAt, answeredAt } of this.connection.client.exchanges) {
      if (sentAt <= waitingSince) movedAt = Math.max(movedAt, answeredAt)
    }
    return movedAt
  }

  #giveUp(): void {
    this.#trip(this.connection.notReady() ?? new Error(`no reply within ${this.timeoutMs} ms`))
    for (const flight of [...this.#inFlight]) this.#land(flight)
  }

  #fail(flight: Flight, cause: Error): void {
    if (!this.#inFlight.includes(flight)) return
    this.#trip(cause, !this.connection.notReady())
    this.#land(flight)
  }

  #land(flight: Flight): void {
    this.#inFlight.splice(this.#inFlight.indexOf(flight), 1)
    this.#freeSlots.push(flight.slot)
    flight.batch.finish()
    if (!this.isIdle) return
    this.#watchdog.stop()
    if (!this.#first) this.#onDrained?.()
  }

  #trip(cause: Error, refused = false): void {
    const queued = this.#first
    this.#first = this.#last = undefined
    for (let flight = queued; flight; flight = flight.next) flight.batch.finish()
    this.#breaker.trip(cause, refused)
  }

  async #probe(): Promise<boolean> {
    const flight = new Flight(this.newProbe())
    flight.slot = MAX_IN_FLIGHT
    flight.serial = ++this.#serial
    flight.deadline = Number.POSITIVE_INFINITY
    // Redis may have restarted, and lost its scripts.
    this.#sent.clear()
    try {
      const reply = await this.#run(flight)
      this.#clockOffset = flight.batch.read(reply, flight.serial).now - performance.now()
      return true
    } catch {
      return false
    }
  }
}
