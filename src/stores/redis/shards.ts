import type { Log } from '../../base/log.js'
import type { Health } from '../../core/store.js'
import { Batcher } from './batcher.js'
import { explain } from './causes.js'
import type { ChannelListener } from './channel.js'
import type { Connection } from './connection.js'
import { keyStart, TAGS } from './keys.js'
import { Outage, type OutageEvents } from './outage.js'

export interface ShardSettings {
  readonly prefix: string
  readonly timeoutMs: number
  readonly log: Log
  readonly events: OutageEvents & { emit(event: 'roundtrip', ms: number): void }
}

/**
 * The batchers of one limiter: a single one, or one per hash tag where a script's keys must share a slot. Behind a
 * URL or a plain client, only the server's answer to a first script shows which it is.
 */
export class Shards {
  /** In the order of `TAGS`, if there are several. Read it only when `starting` gives nothing. */
  all: readonly Batcher[]
  #started: boolean
  #starting: Promise<void> | undefined

  constructor(connection: Connection, { prefix, timeoutMs, log, events }: ShardSettings) {
    const open = (start: string, listener: ChannelListener) =>
      new Batcher(connection, start, timeoutMs, listener)
    const outage = new Outage(log, events)
    const listener: ChannelListener = {
      down: (channel, cause) => outage.down(channel, cause),
      up: (channel) => outage.up(channel),
      roundTrip: (ms) => events.emit('roundtrip', ms),
      // A request may ask one tag after another. It must not wait out the timeout for each.
      slow: () => {
        for (const { channel } of this.all) channel.suspect()
      },
      silent: () => {
        for (const { channel } of this.all) channel.downIfSilent()
      },
    }
    const tagged = () => TAGS.map((tag) => open(keyStart(prefix, tag), listener))
    const needsTags = () => {
      const { channel } = this.all[0]!
      this.all = tagged()
      void channel.close()
      outage.up(channel)
    }
    this.#started = connection.client.cluster
    this.all = this.#started ? tagged() : [open(keyStart(prefix), { ...listener, needsTags })]
  }

  /** Something for the first requests to wait for, until the server has answered or has failed to. */
  starting(): Promise<void> | undefined {
    if (this.#started) return this.#starting
    this.#started = true
    this.#starting = this.all[0]!.channel.check().then(() => {
      this.#starting = undefined
    })
    return this.#starting
  }

  async health(): Promise<Health> {
    await this.starting()
    const failures = await Promise.all(this.all.map(({ channel }) => channel.check()))
    const cause = failures.find((failure) => failure !== undefined)
    return cause ? { ok: false, cause: explain(cause) } : { ok: true }
  }

  /** Lets what was asked already finish, also what waits for `starting` and what `idle` waits for. */
  async close(idle: () => Promise<void>): Promise<void> {
    if (this.#starting) await this.#starting
    await idle()
    await Promise.all(this.all.map(({ channel }) => channel.close()))
  }
}
