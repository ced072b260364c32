import { type Client, type Emitter, watchClient } from './client.js'

type Run = (script: string, options: { keys: string[]; arguments: (string | Buffer)[] }) => Promise<unknown>

/** A node-redis client or cluster. */
export interface NodeRedis extends Emitter {
  readonly isOpen: boolean
  readonly isReady: boolean
  withTypeMapping(mapping: Record<number, unknown>): { eval: Run; evalSha: Run }
}

/** RESP's type marker for strings. */
const BLOB_STRING = 36

export function fromNodeRedis(redis: NodeRedis): Client {
  const watch = watchClient(redis)
  // `eval`, unlike `sendCommand`, applies `keyPrefix` and has one signature on every kind of client.
  const binary = redis.withTypeMapping({ [BLOB_STRING]: Buffer })
  return {
    cluster: 'masters' in redis,
    exchanges: watch.exchanges,
    status: () => (redis.isReady ? 'ready' : watch.cause ? 'down' : 'connecting'),
    cause: () =>
      watch.cause ?? (redis.isOpen ? undefined : new Error('the client is closed: call its connect()')),
    run: (command, script, keys, args) =>
      binary[command === 'eval' ? 'eval' : 'evalSha'](script, { keys, arguments: args }),
    close: () => watch.release(),
  }
}
