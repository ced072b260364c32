import type { Batch, Command, Stamp } from './batch.js'
import { MAX_IN_FLIGHT } from './pace.js'

export const NO_DEADLINE = Number.POSITIVE_INFINITY
/** What a script call costs Redis besides its checks, in plain checks. */
const CALL_WEIGHT = 4

/** A batch on its way. */
export class Flight implements Stamp {
  serial = 0
  slot = 0
  now = 0
  deadline = 0
  clockFromTtl = false
  sentAt = 0
  command: Command | undefined
  /** Tells whether Redis is working through the commands ahead of it. */
  isMovingUp: (() => boolean) | undefined
  next: Flight | undefined

  constructor(
    readonly batch: Batch,
    readonly isProbe = false,
  ) {}

  get isOutOfTurn(): boolean {
    return this.slot === MAX_IN_FLIGHT
  }
}

/** Keeps one channel's batches in order, from when they are added until they are finished. */
export class Flights {
  /** Those that await a reply, in the order in which they were last sent. */
  readonly sent: Flight[] = []
  /** Those to be sent again, oldest first. They keep their serial and slot, so a receipt can answer for them. */
  readonly #again: Flight[] = []
  /** Those not yet sent, as a linked queue. */
  #first: Flight | undefined
  #last: Flight | undefined
  readonly #freeSlots = Array.from({ length: MAX_IN_FLIGHT }, (_, slot) => slot)
  #serial = 0

  get hasWaiting(): boolean {
    return this.#first !== undefined || this.#again.length > 0
  }

  /** A batch is waiting that no request can join any more. Only the last can still grow. */
  get hasComplete(): boolean {
    return this.#again.length > 0 || this.#first?.next !== undefined
  }

  /** How long those that were sent hold Redis, in plain checks. */
  get load(): number {
    let load = 0
    for (const { batch } of this.sent) load += CALL_WEIGHT + batch.weight
    return load
  }

  add(flight: Flight): void {
    if (this.#last) this.#last.next = flight
    else this.#first = flight
    this.#last = flight
  }

  /** Takes the one whose turn it is. Call only while `hasWaiting`. */
  next(): Flight {
    if (this.#again.length > 0) return this.#again.shift()!
    const flight = this.#first!
    this.#first = flight.next
    if (!this.#first) this.#last = undefined
    flight.next = undefined
    flight.slot = this.#freeSlots.pop()!
    flight.serial = ++this.#serial
    return flight
  }

  /** A probe that goes around the queue. It has a slot of its own, since all the others may be taken. */
  outOfTurn(probe: Batch): Flight {
    const flight = new Flight(probe, true)
    flight.slot = MAX_IN_FLIGHT
    flight.serial = ++this.#serial
    flight.deadline = NO_DEADLINE
    return flight
  }

  /** Takes it out of `sent`. */
  stopAwaiting(flight: Flight): void {
    if (flight === this.sent[0]) this.sent.shift()
    else this.sent.splice(this.sent.indexOf(flight), 1)
  }

  sendAgain(flight: Flight): void {
    this.#again.push(flight)
    this.#again.sort((a, b) => a.serial - b.serial)
  }

  /** Takes all that are waiting, in order. */
  takeWaiting(): Flight[] {
    const waiting = this.#again.splice(0)
    for (let flight = this.#first; flight; flight = flight.next) waiting.push(flight)
    this.#first = this.#last = undefined
    return waiting
  }

  /** Call once it will not be sent again. */
  freeSlotOf({ serial, slot, isOutOfTurn }: Flight): void {
    if (serial > 0 && !isOutOfTurn) this.#freeSlots.push(slot)
  }
}
