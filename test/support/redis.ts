// Real Redis servers for the tests: on loopback, without persistence, and open to abuse by signal.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import { claimPort } from './ports.js'
import { until } from './until.js'

const host = '127.0.0.1'
const container = process.env.TEST_REDIS_CONTAINER
const binary = process.env.REDIS_SERVER || 'redis-server'

export const SLOTS = 16_384

export class RedisServer {
  readonly host = host
  port = 0
  pid = 0
  readonly #dir = mkdtempSync(join(process.env.TEST_REDIS_DIR ?? tmpdir(), 'server-'))
  readonly #args: string[]
  #exited?: Promise<unknown>

  constructor(args: (string | number)[], config = '') {
    writeFileSync(join(this.#dir, 'conf'), config)
    this.#args = args.map(String)
  }

  get url() {
    return `redis://${host}:${this.port}`
  }

  /** Starts on a free port the first time, and on that same port afterwards. */
  async start() {
    for (let triesLeft = 20; ; triesLeft--) {
      const port = this.port || claimPort()
      const failure = await this.#launch(port)
      if (failure === undefined) {
        this.port = port
        return this
      }
      if (!/already in use/i.test(failure) || triesLeft === 0) {
        throw new Error(`${binary} did not start:\n${failure}`)
      }
    }
  }

  /** Resolves with nothing once the server listens, or with its output if it exits first. */
  #launch(port: number) {
    const [command, ...args] = [
      ...(container ? ['docker', 'exec', container] : []),
      ...[binary, join(this.#dir, 'conf'), ...this.#args, '--port', String(port), '--bind', host],
      ...['--dir', this.#dir, '--pidfile', join(this.#dir, 'pid'), '--save', '', '--appendonly', 'no'],
    ]
    const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'] })
    this.#exited = once(child, 'close').then(() => {
      this.pid = 0
      rmSync(join(this.#dir, 'pid'), { force: true })
    })
    return new Promise<string | undefined>((resolve, reject) => {
      let output = ''
      const read = (chunk: Buffer) => {
        if (this.pid) return
        output += chunk
        const ready = /^(\d+):\w .*(Ready to accept connections|Sentinel ID is)/m.exec(output)
        if (!ready) return
        this.pid = Number(ready[1])
        resolve(undefined)
      }
      child.stdout.on('data', read)
      child.stderr.on('data', read)
      this.#exited?.then(() => resolve(output), reject)
    })
  }

  #signal(name: 'KILL' | 'STOP' | 'CONT') {
    if (!this.pid) return
    if (container) execFileSync('docker', ['exec', container, 'kill', `-${name}`, String(this.pid)])
    else process.kill(this.pid, `SIG${name}`)
  }

  /** Stops answering, with every connection left open. */
  freeze() {
    this.#signal('STOP')
  }

  thaw() {
    this.#signal('CONT')
  }

  /** A crash. The port refuses connections until `start`. */
  async kill() {
    this.#signal('KILL')
    await this.#exited
  }

  /** Comes back empty, on the same port. */
  async restart() {
    await this.kill()
    await this.start()
  }

  async stop() {
    await this.kill()
    rmSync(this.#dir, { recursive: true, force: true })
  }

  /** Runs one command on a connection of its own. */
  async call(command: string, ...args: (string | number | Buffer)[]) {
    const client = new Redis(this.port, host, { retryStrategy: null, enableReadyCheck: false, protocol: 2 })
    client.on('error', () => {})
    try {
      return await client.call(command, ...args)
    } finally {
      client.disconnect()
    }
  }
}

/** One server. `args` are redis-server's own, such as `['--maxmemory', '1mb']`. */
export const startRedis = (args: (string | number)[] = []) => new RedisServer(args).start()

const stopAll = async (servers: RedisServer[]) => void (await Promise.all(servers.map((s) => s.stop())))

/** Three masters with a third of the slots each. The others keep serving when one is lost. */
export async function startCluster(args: (string | number)[] = []) {
  const clustered = ['--cluster-enabled', 'yes', '--cluster-require-full-coverage', 'no', ...args]
  const nodes = await Promise.all([0, 1, 2].map(() => startRedis(clustered)))
  const slots = Array.from({ length: SLOTS }, (_, slot) => slot)
  for (const [index, node] of nodes.entries()) {
    await node.call(
      'CLUSTER',
      'ADDSLOTS',
      ...slots.filter((slot) => Math.floor((slot * 3) / SLOTS) === index),
    )
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1)
    for (const earlier of nodes.slice(0, index)) await node.call('CLUSTER', 'MEET', host, earlier.port)
  }
  const whole = /cluster_state:ok\s+cluster_slots_assigned:16384/
  const ready = async () => {
    for (const node of nodes) await until(async () => whole.test(String(await node.call('CLUSTER', 'INFO'))))
  }
  const replicas: RedisServer[] = []
  async function addReplica(master: RedisServer) {
    const replica = await startRedis(clustered)
    replicas.push(replica)
    const id = String(await master.call('CLUSTER', 'MYID'))
    await master.call('CONFIG', 'SET', 'repl-diskless-sync-delay', 0)
    for (const node of nodes) await replica.call('CLUSTER', 'MEET', host, node.port)
    await until(() => replica.call('CLUSTER', 'REPLICATE', id).catch(() => false))
    await until(async () => /master_link_status:up/.test(String(await replica.call('INFO', 'replication'))))
    for (const node of nodes) await until(async () => String(await node.call('CLUSTER', 'REPLICAS', id)))
    return replica
  }
  await ready()
  return { nodes, ready, addReplica, stop: () => stopAll([...nodes, ...replicas]) }
}

/** One endpoint that refuses scripts whose keys span slots, as Azure's Enterprise policy and sharded Redis Cloud do. */
export async function startSlotEnforcing() {
  const server = await startRedis(['--cluster-enabled', 'yes'])
  await server.call('CLUSTER', 'ADDSLOTS', ...Array.from({ length: SLOTS }, (_, slot) => slot))
  await until(async () => /cluster_state:ok/.test(String(await server.call('CLUSTER', 'INFO'))))
  return server
}

/** A master, its replica and one Sentinel. `options` is what ioredis needs to find the master. */
export async function startSentinel() {
  const name = 'main'
  const master = await startRedis(['--repl-diskless-sync-delay', 0])
  const replica = await startRedis(['--replicaof', host, master.port])
  await until(async () => /state=online/.test(String(await master.call('INFO', 'replication'))))
  const config = [
    `sentinel monitor ${name} ${host} ${master.port} 1`,
    `sentinel down-after-milliseconds ${name} 1000`,
    `sentinel failover-timeout ${name} 2000`,
  ]
  const sentinel = await new RedisServer(['--sentinel'], config.join('\n')).start()
  await until(async () =>
    /master-link-status,ok/.test(String(await sentinel.call('SENTINEL', 'REPLICAS', name))),
  )
  return {
    master,
    replica,
    sentinel,
    options: { name, sentinels: [{ host, port: sentinel.port }] },
    stop: () => stopAll([sentinel, replica, master]),
  }
}
