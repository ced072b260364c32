import type { Batch, Command, Reading, Stamp } from '../batch.js'
import type { Channel } from '../channel.js'
import { lockIndexKey } from '../keys.js'
import { FORMAT_1_STEPS } from '../lua.generated.js'
import { withConstants } from '../script.js'
import { namesOf, type OldKey } from './names.js'

/** The functions of lua/format-1/steps.lua, each with its share of the time that one script may hold Redis. */
const WEIGHTS = {
  now: 1,
  read: 1,
  lifeMs: 1,
  isSet: 1,
  readWithSet: 32,
  copy: 4,
  remove: 2,
  forget: 1,
  rename: 4,
}
const BATCH_WEIGHT = 128
const ARGUMENTS_PER_WEIGHT = 8

type Argument = string | number | Buffer

interface Step {
  readonly name: keyof typeof WEIGHTS
  readonly keys: readonly string[]
  readonly args: readonly Argument[]
  resolve(reply: Buffer[]): void
  reject(error: Error): void
}

/** The channel has reported why already. */
const NO_ANSWER = new Error('Redis did not answer')

const SCRIPT = withConstants(FORMAT_1_STEPS)

class StepBatch implements Batch {
  readonly steps: Step[] = []
  weight = 0
  sealed = false
  #replies: Buffer[][] | undefined

  constructor(private readonly start: string) {}

  encode({ serial, now }: Stamp): Command {
    this.sealed = true
    const texts = this.steps.flatMap(({ name, keys, args }) => [name, keys.length, args.length, ...args])
    return {
      script: SCRIPT,
      keys: [lockIndexKey(this.start), ...this.steps.flatMap(({ keys }) => keys)],
      args: [String(serial), ...[now, ...texts].map((each) => (Buffer.isBuffer(each) ? each : String(each)))],
    }
  }

  read(reply: unknown, serial: number): Reading {
    if (!Array.isArray(reply) || String(reply[0]) !== String(serial))
      throw new Error('a reply did not belong to its command')
    this.#replies = reply.slice(1)
    return { now: undefined, again: false }
  }

  finish(): void {
    this.sealed = true
    for (const [i, step] of this.steps.entries()) {
      if (this.#replies) step.resolve(this.#replies[i]!)
      else step.reject(NO_ANSWER)
    }
  }
}

/** Runs steps on the keys of one batcher. They go by its channel, so they have the timeout that checks have. */
export class Steps {
  #newest: StepBatch | undefined

  constructor(
    readonly channel: Channel,
    readonly start: string,
  ) {}

  /** Redis's time. */
  async now(): Promise<number> {
    // The channel learns it from the store's own script.
    await this.channel.check()
    return Number(await this.run('now', []))
  }

  /** An old key's value, which is empty if there is none. */
  async read(old: OldKey): Promise<Buffer> {
    return (await this.run('read', [namesOf(this.start, old)[0]]))[0]!
  }

  /** Rejects with `NO_ANSWER` while Redis is down. */
  run(name: Step['name'], keys: readonly string[], args: readonly Argument[] = []): Promise<Buffer[]> {
    if (this.channel.isDown) return Promise.reject(NO_ANSWER)
    if (!this.#newest || this.#newest.sealed || this.#newest.weight >= BATCH_WEIGHT) {
      this.#newest = new StepBatch(this.start)
      this.channel.add(this.#newest, false)
    }
    const batch = this.#newest
    batch.weight += WEIGHTS[name] + args.length / ARGUMENTS_PER_WEIGHT
    return new Promise((resolve, reject) => batch.steps.push({ name, keys, args, resolve, reject }))
  }
}
