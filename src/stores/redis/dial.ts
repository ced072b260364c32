// Opens ioredis clients for a URL. Load it on demand: those who bring a client or use none need not wait for ioredis.
import { isIP } from 'node:net'
import { type ConnectionOptions, checkServerIdentity } from 'node:tls'
import { Cluster, Redis, type RedisOptions } from 'ioredis'
import { plainUrl } from './url.js'

export interface Address {
  readonly host?: string
  readonly port?: number
}

/** Sends only what every server and proxy takes: Twemproxy drops a connection that says HELLO, INFO or CLIENT. */
const PLAIN = {
  protocol: 2,
  enableReadyCheck: false,
  disableClientInfo: true,
  lazyConnect: true,
  retryStrategy: null,
  disconnectTimeout: 0,
} satisfies RedisOptions

/** A client that has yet to connect, and will try once. */
export function dialNode(url: string, timeouts: { connectTimeout: number; commandTimeout?: number }): Redis {
  const node = new Redis(plainUrl(url), { ...PLAIN, ...timeouts })
  const { tls, host = '' } = node.options
  if (tls) node.options.tls = tlsFor(host, host)
  return node
}

/** The same for the Cluster that `seed` belongs to. `others` are nodes that are known from before. */
export function dialCluster(seed: Redis, others: readonly Address[] = []): Cluster {
  const { host = '', port, ...redisOptions } = seed.options
  const cluster = new Cluster([{ host, port }, ...others], {
    lazyConnect: true,
    clusterRetryStrategy: null,
    // For a command whose connection was dropped. Its own 100 ms would use up much of `timeout`.
    retryDelayOnFailover: 20,
    // A master that is lost must not keep us from the others.
    enableReadyCheck: false,
    // Otherwise the name is replaced by its address, which a certificate does not hold.
    dnsLookup: (name, found) => found(null, name),
    redisOptions,
  })
  cluster.on('+node', ({ options }: Redis) => {
    if (options.tls) options.tls = tlsFor(options.host ?? host, host)
  })
  return cluster
}

/** Nodes often announce an address, and have the certificate of the name in the URL. Either name will do. */
function tlsFor(host: string, named: string): ConnectionOptions {
  return {
    servername: [host, named].find((name) => !isIP(name)),
    checkServerIdentity: (_, certificate) =>
      checkServerIdentity(host, certificate) && checkServerIdentity(named, certificate),
  }
}
