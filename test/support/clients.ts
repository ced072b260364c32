// Every kind of client that the `redis` option takes, built as its README says: no tuning and no
// error listener.
import * as ioredis6 from 'ioredis'
import * as ioredis5 from 'ioredis5'
import * as redis6 from 'redis'
import * as redis5 from 'redis5'

const urlOf = ({ host, port }) => `redis://${host}:${port}`
const addressOf = ({ host, port }) => ({ host, port })

const ioredis = (redis) => ({
  redis,
  isReady: () => redis.status === 'ready',
  close: () => redis.disconnect(),
})

function nodeRedis(redis) {
  // Not awaited: the limiter must cope with a client that is still connecting.
  redis.connect().catch(() => {})
  const close = () => {
    // A socket that is still connecting can outlive `destroy`, and reports its end when the server stops.
    redis.on('error', () => {})
    return redis.isOpen && redis.destroy()
  }
  return { redis, isReady: () => redis.isReady ?? redis.isOpen, close }
}

const versions = [
  ['ioredis 6', ioredis6],
  ['ioredis 5', ioredis5],
] as const

export const url = {
  name: 'a URL',
  topology: 'single',
  open: (server, { username = '', password = '' } = {}) => ({
    redis: urlOf(server).replace('//', password ? `//${username}:${password}@` : '//'),
    isReady: () => true,
    close: () => {},
  }),
}

/** Each `open(server, options?)` gives `{ redis, isReady, close }`. */
export const singleClients = [
  url,
  ...versions.map(([name, { Redis }]) => ({
    name,
    topology: 'single',
    open: (server, options = {}) => ioredis(new Redis({ ...addressOf(server), ...options })),
  })),
  {
    name: 'node-redis',
    topology: 'single',
    open: (server, options = {}) => nodeRedis(redis6.createClient({ url: urlOf(server), ...options })),
  },
]

/** These open a cluster. Its `detours`, if any, map 'host:port' to the proxy in front of that node. */
export const clusterClients = [
  ...versions.map(([name, { Cluster }]) => ({
    name: `${name} Cluster`,
    topology: 'cluster',
    open: ({ nodes, detours }, options = {}) =>
      ioredis(new Cluster(nodes.map(addressOf), { ...(detours && { natMap: detours }), ...options })),
  })),
  {
    name: 'node-redis Cluster',
    topology: 'cluster',
    open: ({ nodes, detours }, options = {}) =>
      nodeRedis(
        redis6.createCluster({
          rootNodes: nodes.map((node) => ({ url: urlOf(node) })),
          ...(detours && { nodeAddressMap: detours }),
          ...options,
        }),
      ),
  },
]

export const sentinelClients = versions.map(([name, { Redis }]) => ({
  name: `${name} with Sentinel`,
  topology: 'sentinel',
  open: (deployment, options = {}) => ioredis(new Redis({ ...deployment.options, ...options })),
}))

export const nodeRedisSentinels = Object.entries({ 5: redis5, 6: redis6 }).map(
  ([version, { createSentinel }]) => ({
    name: `node-redis ${version} with Sentinel`,
    topology: 'sentinel',
    open: ({ options }) =>
      nodeRedis(createSentinel({ name: options.name, sentinelRootNodes: options.sentinels })),
  }),
)

/** These differ from those above only in how they connect, so fewer tests take them. */
export const otherClients = [
  { name: 'the URL of a Cluster node', topology: 'cluster', open: ({ nodes }) => url.open(nodes[0]) },
  {
    name: 'node-redis 5',
    topology: 'single',
    open: (server) => nodeRedis(redis5.createClient({ url: urlOf(server) })),
  },
  {
    name: 'node-redis 5 Cluster',
    topology: 'cluster',
    open: ({ nodes }) =>
      nodeRedis(redis5.createCluster({ rootNodes: nodes.map((node) => ({ url: urlOf(node) })) })),
  },
  ...Object.entries({ 5: redis5, 6: redis6 }).map(([version, { createClientPool }]) => ({
    name: `node-redis ${version} pool`,
    topology: 'single',
    open: (server, options = {}) => nodeRedis(createClientPool({ url: urlOf(server) }, options)),
  })),
]

export const allClusterClients = [
  ...clusterClients,
  ...otherClients.filter(({ topology }) => topology === 'cluster'),
]

export const allClients = [...singleClients, ...clusterClients, ...sentinelClients]

export function clientNamed(name: string) {
  const client = [...allClients, ...otherClients].find((candidate) => candidate.name === name)
  if (!client) throw new Error(`No client is called "${name}".`)
  return client
}
