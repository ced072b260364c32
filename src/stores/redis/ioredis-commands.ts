import type { Client } from './client.js'

type Run = (script: string, keyCount: number, rest: (string | Buffer)[]) => Promise<unknown>
type CommandClass = new (name: string, args: unknown[], options: { keyPrefix?: string }) => object

/** The part of an ioredis client that sends commands. */
export interface Commander {
  readonly options: { readonly keyPrefix?: string }
  pipeline(): { evalBuffer(): unknown }
  sendCommand(command: object): Promise<unknown>
  evalshaBuffer: Run
  evalBuffer: Run
}

/**
 * ioredis calls `flat` on the arguments of every command, which is a thirtieth of a lone call's CPU. So this
 * makes the commands itself, from a list whose `flat` does nothing. They do not wait for an automatic pipeline.
 */
export function runnerOf(redis: Commander): Client['run'] {
  const Command = commandClassOf(redis)
  if (!Command)
    return (name, script, keys, args) => redis[`${name}Buffer`](script, keys.length, [...keys, ...args])
  return (name, script, keys, args) => {
    const all: unknown[] = [script, String(keys.length), ...keys, ...args]
    all.flat = itself as typeof all.flat
    return redis.sendCommand(new Command(name, all, { keyPrefix: redis.options.keyPrefix }))
  }
}

/**
 * A client takes only commands from its own copy of ioredis. A pipeline that is never run makes one to look at,
 * unless the app has wrapped the client so that its methods work otherwise.
 */
function commandClassOf(redis: Commander): CommandClass | undefined {
  let found: unknown
  const sendCommand = (command: object) => {
    found = command.constructor
  }
  try {
    Object.assign(redis.pipeline(), { sendCommand }).evalBuffer()
  } catch {
    return undefined
  }
  return found as CommandClass | undefined
}

function itself(this: unknown): unknown {
  return this
}
