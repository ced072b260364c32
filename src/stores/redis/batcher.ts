import { randomBytes } from 'node:crypto'
import type { Check, Pending, Store } from '../../core/store.js'
import { Breaker } from './breaker.js'
import type { Exchange } from './client.js'
import type { Connection } from './connection.js'
import { receiptKey } from './keys.js'
import { DECIDE } from './lua.generated.js'
import { Watchdog } from './watchdog.js'
import { decode, Encoder, weightOf } from './wire.js'

/** A batch leaves at this weight, so that Node and Redis work side by side and Redis is never held long. */
const BATCH_WEIGHT = 128
/** With nothing in flight, it leaves at this many requests, and Redis decides them while Node reads the rest. */
const IDLE_BATCH_REQUESTS = 24
/** Further batches wait here, where an outage can drop them, and not in the client or the socket. */
const MAX_IN_FLIGHT = 32

class Batch {
  readonly requests: (readonly Check[])[] = []
  weight = 0
  serial = 0
  /** Which receipt it writes. No two batches in flight have the same. */
  slot = 0
  sentAt = 0
  /** Grows each time that it comes too late to a Redis that is slow but not silent. */
  graceMs = 0
  next: Batch | undefined
  finish!: () => void
  readonly finished = new Promise<void>((resolve) => {
    this.finish = resolve
  })
}

export interface BatcherListener {
  down(batcher: Batcher, cause: Error): void
  up(batcher: Batcher): void
  roundTrip(ms: number): void
}

/**
 * The way to one Redis, or to one hash tag of a Cluster. It gathers the requests of an event-loop turn into
 * one script call. While its breaker is open, it leaves them undecided at once.
 */
export class Batcher implements Store {
  readonly #encoder: Encoder
  readonly #watchdog: Watchdog
  readonly #breaker: Breaker
  readonly #sender = randomBytes(9).toString('base64url')
  /** In the order in which they were last sent. */
  readonly #inFlight: Batch[] = []
  readonly #exchange: Exchange = { sentAt: 0, answeredAt: 0 }
  readonly #freeSlots = Array.from({ length: MAX_IN_FLIGHT }, (_, slot) => slot)
  /** The batches not yet sent, as a linked queue. Requests join the last. */
  #first: Batch | undefined
  #last: Batch | undefined
  #scheduled = false
  #serial = 0
  /** Redis's clock less `performance.now()`, erring low. */
  #clockOffset = Date.now() - performance.now()

  constructor(
    private readonly connection: Connection,
    private readonly start: string,
    private readonly timeoutMs: number,
    private readonly listener: BatcherListener,
  ) {
    this.#encoder = new Encoder(start)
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

  decide(checks: readonly Check[]): Pending {
    if (this.#breaker.isOpen) return
    let batch = this.#last
    if (!batch || batch.weight >= BATCH_WEIGHT) {
      batch = new Batch()
      if (this.#last) this.#last.next = batch
      else this.#first = batch
      this.#last = batch
    }
    batch.requests.push(checks)
    batch.weight += weightOf(checks)
    const idle = this.#inFlight.length === 0
    if (batch.weight >= BATCH_WEIGHT || (idle && batch.requests.length >= IDLE_BATCH_REQUESTS)) this.#flush()
    else this.#flushSoon()
    return batch.finished
  }

  /** Lets what was asked already finish. */
  async close(): Promise<void> {
    this.#breaker.stop()
    await this.#last?.finished
    await Promise.all(this.#inFlight.map((batch) => batch.finished))
    this.connection.client.exchanges.delete(this.#exchange)
  }

  #flushSoon(): void {
    if (this.#scheduled) return
    this.#scheduled = true
    this.connection.soon(() => {
      this.#scheduled = false
      this.#flush()
    })
  }

  #flush(): void {
    if (this.connection.firstConnection()) this.#flushSoon()
    else while (this.#first && this.#freeSlots.length > 0) this.#launch(this.#first)
  }

  #launch(batch: Batch): void {
    this.#first = batch.next
    if (!this.#first) this.#last = undefined
    if (this.#inFlight.length === 0) this.#watchdog.restart(performance.now())
    this.#inFlight.push(batch)
    batch.next = undefined
    batch.slot = this.#freeSlots.pop()!
    batch.serial = ++this.#serial
    this.#send(batch)
  }

  #send(batch: Batch): void {
    const cause = this.connection.notReady()
    if (cause) {
      this.#fail(batch, cause)
      return
    }
    batch.sentAt = performance.now()
    // Redis refuses the batch from the first moment at which we might have given up on it.
    const { keys, argument } = this.#encode(batch, this.#watchdog.endsAt + batch.graceMs)
    this.connection
      .run(DECIDE, keys, [argument], () => this.#sendingAgain(batch))
      .then((reply) => this.#receive(batch, reply))
      .catch((error: Error) => this.#fail(batch, error))
  }

  #encode({ requests, slot, serial }: Batch, deadline: number) {
    const receipt = receiptKey(this.start, this.#sender, slot)
    return this.#encoder.encode(requests, receipt, serial, deadline + this.#clockOffset)
  }

  #receive(batch: Batch, reply: unknown): void {
    if (!this.#inFlight.includes(batch)) return
    const receivedAt = performance.now()
    const { now, late } = decode(reply, batch.requests, batch.serial)
    this.#clockOffset = now - receivedAt
    this.listener.roundTrip(receivedAt - batch.sentAt)
    if (late) {
      this.#sendingAgain(batch)
      this.#send(batch)
      batch.graceMs = 2 * batch.graceMs + this.timeoutMs
      return
    }
    this.#heard(batch, receivedAt)
    this.#land(batch)
    this.#breaker.succeeded()
    if (this.#first && this.#first.weight >= BATCH_WEIGHT) this.#flush()
    else if (this.#first) this.#flushSoon()
  }

  /** Only the oldest batch ends a silence: a client can lose one command and go on with the rest. */
  #heard(batch: Batch, now: number): void {
    this.#exchange.sentAt = batch.sentAt
    this.#exchange.answeredAt = now
    if (batch === this.#oldest()) this.#watchdog.restart(now)
  }

  #sendingAgain(batch: Batch): void {
    if (!this.#inFlight.includes(batch)) return
    const now = performance.now()
    this.#heard(batch, now)
    this.#inFlight.splice(this.#inFlight.indexOf(batch), 1)
    this.#inFlight.push(batch)
    batch.sentAt = now
  }

  #oldest(): Batch | undefined {
    return this.#inFlight[0]
  }

  /** Lanes share connections. While Redis answers what others sent before us, we are only queueing. */
  #queueMovedAt(): number {
    const waitingSince = this.#oldest()!.sentAt
    let movedAt = 0
    for (const { sentAt, answeredAt } of this.connection.client.exchanges) {
      if (sentAt <= waitingSince) movedAt = Math.max(movedAt, answeredAt)
    }
    return movedAt
  }

  #giveUp(): void {
    this.#trip(this.connection.notReady() ?? new Error(`no reply within ${this.timeoutMs} ms`))
    for (const batch of [...this.#inFlight]) this.#land(batch)
  }

  #fail(batch: Batch, cause: Error): void {
    if (!this.#inFlight.includes(batch)) return
    this.#land(batch)
    this.#trip(cause, !this.connection.notReady())
  }

  #land(batch: Batch): void {
    this.#inFlight.splice(this.#inFlight.indexOf(batch), 1)
    this.#freeSlots.push(batch.slot)
    if (this.#inFlight.length === 0) this.#watchdog.stop()
    batch.finish()
  }

  #trip(cause: Error, refused = false): void {
    for (let batch = this.#first; batch; batch = batch.next) batch.finish()
    this.#first = this.#last = undefined
    this.#breaker.trip(cause, refused)
  }

  /**
   * A probe is an empty batch. It writes its receipt, so a full or read-only Redis fails it too; and it names
   * a key that is never written, so a slot that is being moved does.
   */
  async #probe(): Promise<boolean> {
    const batch = new Batch()
    batch.slot = MAX_IN_FLIGHT
    batch.serial = ++this.#serial
    const { keys, argument } = this.#encode(batch, Number.POSITIVE_INFINITY)
    try {
      const reply = await this.connection.run(DECIDE, [...keys, `${keys[0]}:absent`], [argument])
      this.#clockOffset = decode(reply, [], batch.serial).now - performance.now()
      return true
    } catch {
      return false
    }
  }
}
