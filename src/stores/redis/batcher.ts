import { randomBytes } from 'node:crypto'
import type { Check, Pending, Store } from '../../core/store.js'
import {
  type Batch,
  Channel,
  type ChannelListener,
  type Command,
  type Reading,
  type Stamp,
} from './channel.js'
import type { Connection } from './connection.js'
import { receiptKey } from './keys.js'
import { DECIDE } from './lua.generated.js'
import { decode, Encoder, weightOf } from './wire.js'

/** A batch leaves at this weight, so that Node and Redis work side by side and Redis is never held long. */
const BATCH_WEIGHT = 128
/** With nothing in flight, it leaves at this many requests, and Redis decides them while Node reads the rest. */
const IDLE_BATCH_REQUESTS = 24

type Encode = (requests: readonly (readonly Check[])[], stamp: Stamp) => Command

class Requests implements Batch {
  readonly requests: (readonly Check[])[] = []
  weight = 0
  /** It has been sent or given up on, so no request can join it. */
  sealed = false
  #resolve!: () => void
  readonly finished = new Promise<void>((resolve) => {
    this.#resolve = resolve
  })

  constructor(private readonly encodeRequests: Encode) {}

  encode(stamp: Stamp): Command {
    this.sealed = true
    return this.encodeRequests(this.requests, stamp)
  }

  read(reply: unknown, serial: number): Reading {
    const { now, late } = decode(reply, this.requests, serial)
    return { now, again: late }
  }

  finish(): void {
    this.sealed = true
    this.#resolve()
  }
}

/**
 * Gathers the requests of an event-loop turn into one script call, for one Redis or one hash tag of a Cluster.
 * While Redis is down, it leaves them undecided at once.
 */
export class Batcher implements Store {
  readonly #encoder: Encoder
  readonly channel: Channel
  readonly #sender = randomBytes(9).toString('base64url')
  #newest: Requests | undefined

  constructor(
    connection: Connection,
    private readonly start: string,
    timeoutMs: number,
    listener: ChannelListener,
  ) {
    this.#encoder = new Encoder(start)
    this.channel = new Channel(connection, timeoutMs, listener, () => new Requests(this.#encodeProbe))
  }

  decide(checks: readonly Check[]): Pending {
    const channel = this.channel
    if (channel.isDown) return
    let batch = this.#newest
    if (!batch || batch.sealed || batch.weight >= BATCH_WEIGHT) {
      batch = this.#newest = new Requests(this.#encode)
      channel.add(batch)
    }
    batch.requests.push(checks)
    batch.weight += weightOf(checks)
    if (batch.weight >= BATCH_WEIGHT || (channel.isIdle && batch.requests.length >= IDLE_BATCH_REQUESTS))
      channel.flush()
    return batch.finished
  }

  readonly #encode: Encode = (requests, { slot, serial, deadline }) => {
    const receipt = receiptKey(this.start, this.#sender, slot)
    const { keys, argument } = this.#encoder.encode(requests, receipt, serial, deadline)
    return { script: DECIDE, keys, argument }
  }

  /**
   * A probe is an empty batch. It writes its receipt, so a full or read-only Redis fails it too; and it names
   * a key that is never written, so a slot that is being moved does.
   */
  readonly #encodeProbe: Encode = (requests, stamp) => {
    const command = this.#encode(requests, stamp)
    command.keys.push(`${command.keys[0]}:absent`)
    return command
  }
}
