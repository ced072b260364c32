import { fileURLToPath } from 'node:url'
import { buildSync } from 'esbuild'
import { startDelayProxy } from './delay-proxy.js'
import { info } from './redis-meter.js'
import { vi } from './wait-until.js'

// The tests' server starter imports vitest, and TypeScript files by their `.js` names, so Node cannot load it as it is.
const starter = new URL('../node_modules/.cache/redis.mjs', import.meta.url)
buildSync({
  entryPoints: [fileURLToPath(new URL('../../test/support/redis.ts', import.meta.url))],
  outfile: fileURLToPath(starter),
  bundle: true,
  alias: { vitest: fileURLToPath(new URL('wait-until.js', import.meta.url)) },
  packages: 'external',
  platform: 'node',
  format: 'esm',
})

const trackLongestCall = ['--latency-tracking-info-percentiles', 99, 100]

/** Starts each kind of store when it is first needed. Each gives the `nodes` to meter and an `address`. */
export class Servers {
  #started = new Map()

  #once(name, start) {
    if (!this.#started.has(name)) this.#started.set(name, import(starter).then(start))
    return this.#started.get(name)
  }

  async single() {
    const node = await this.#once('single', ({ startRedis }) => startRedis(trackLongestCall))
    return { nodes: [node], address: node }
  }

  async #cluster() {
    const { nodes } = await this.#once('cluster', ({ startCluster }) => startCluster(trackLongestCall))
    return { nodes, address: nodes[0] }
  }

  async #delayed() {
    const { nodes, address } = await this.single()
    return { nodes, address: await this.#once('delayed', () => startDelayProxy(address)) }
  }

  async #replicated() {
    const master = await this.#once('master', ({ startRedis }) =>
      startRedis(['--repl-diskless-sync-delay', 0, ...trackLongestCall]),
    )
    await this.#once('replica', ({ startRedis }) => startRedis(['--replicaof', master.host, master.port]))
    const isOnline = async () => (await info(master, 'replication')).slave0?.includes('state=online')
    await vi.waitUntil(isOnline, { timeout: 15_000, interval: 20 })
    return { nodes: [master], address: master }
  }

  /** The named store, emptied. */
  async fresh(store) {
    if (store === 'process') return { nodes: [] }
    const starters = { cluster: this.#cluster, delayed: this.#delayed, replicated: this.#replicated }
    const start = starters[store] ?? this.single
    const { nodes, address } = await start.call(this)
    await Promise.all(nodes.map((node) => node.call('FLUSHALL')))
    return { nodes, address: { host: address.host, port: address.port } }
  }

  async stop() {
    await Promise.allSettled([...this.#started.values()].map(async (server) => (await server).stop()))
  }
}
