// A `test` whose `rig` starts servers, clients, limiters and processes, and stops them afterwards.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { test as base } from 'vitest'
import { createLimiter } from '../../src/index.js'
import { startProxy } from './proxy.js'
import { startCluster, startRedis, startSentinel } from './redis.js'
import { startTraffic } from './traffic.js'

class Rig {
  readonly prefix = randomUUID().slice(0, 8)
  readonly warnings: string[] = []
  readonly notices: string[] = []
  readonly logger = { warn: (line) => this.warnings.push(line), info: (line) => this.notices.push(line) }
  readonly #stops: (() => unknown)[] = []

  defer(stop: () => unknown) {
    this.#stops.push(stop)
  }

  #own(thing) {
    this.defer(() => thing.stop())
    return thing
  }

  redis = async (args?) => this.#own(await startRedis(args))
  cluster = async (args?) => this.#own(await startCluster(args))
  sentinel = async () => this.#own(await startSentinel())
  proxy = async (server) => this.#own(await startProxy(server))
  traffic = (limiter, subjects?) => this.#own(startTraffic(limiter, subjects))

  /** Opens one of the kinds in clients.ts. */
  open(kind, target, options?) {
    const client = kind.open(target, options)
    this.defer(client.close)
    return client
  }

  limiter(options) {
    const limiter = createLimiter({ prefix: this.prefix, logger: this.logger, ...options })
    this.defer(() => limiter.close())
    return limiter
  }

  /** Runs a script of test/support/processes/, which finds `input` as JSON in its first argument. */
  process(script: string, input: object, execArgv: string[] = []) {
    const child = fork(new URL(`processes/${script}`, import.meta.url), [JSON.stringify(input)], { execArgv })
    const closed = once(child, 'close')
    const kill = () => {
      child.kill('SIGKILL')
      return closed
    }
    this.defer(kill)
    const early = async () => {
      throw new Error(`${script} exited with ${await closed} before it answered.`)
    }
    return {
      child,
      closed,
      kill,
      message: async () => (await Promise.race([once(child, 'message'), early()]))[0],
    }
  }

  /** Four processes that start together once all are connected. Resolves with what each reports. */
  async race(inputFor: (index: number) => object) {
    const racers = [0, 1, 2, 3].map((index) => this.process('racer.js', inputFor(index)))
    await Promise.all(racers.map((racer) => racer.message()))
    for (const { child } of racers) child.send('go')
    return Promise.all(racers.map((racer) => racer.message()))
  }

  async stop() {
    const failures = []
    for (const stop of this.#stops.reverse()) {
      try {
        await stop()
      } catch (error) {
        failures.push(error)
      }
    }
    if (failures.length > 0) throw failures[0]
  }
}

export const test = base.extend<{ rig: Rig }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  rig: async ({}, use) => {
    const rig = new Rig()
    await use(rig)
    await rig.stop()
  },
})

/** Makes `count` checks at once, and counts the outcomes. */
export async function burst(limiter, subject, count: number) {
  return tally(await Promise.all(Array.from({ length: count }, () => limiter.consume(subject))))
}

export const tally = (decisions) => ({
  allowed: decisions.filter((decision) => decision.allowed).length,
  degraded: decisions.filter((decision) => decision.degraded).length,
})

/** How many units Redis holds against a subject. */
export async function charged(limiter, subject) {
  const { degraded, limit, remaining } = await limiter.peek(subject)
  if (degraded) throw new Error('Redis could not be asked what was charged.')
  return limit - remaining
}
