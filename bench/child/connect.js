import { once } from 'node:events'

/** A ready client with default options, apart from a peer's autopipelining. None for work in process. */
export async function connect({ store, autopipelining }, address) {
  if (store === 'process') return undefined
  if (store === 'node-redis') {
    const { createClient } = await import('redis')
    return createClient({ socket: address }).connect()
  }
  const { Cluster, Redis } = await import('ioredis')
  const options = { enableAutoPipelining: autopipelining }
  const client = store === 'cluster' ? new Cluster([address], options) : new Redis({ ...address, ...options })
  await once(client, 'ready')
  return client
}
