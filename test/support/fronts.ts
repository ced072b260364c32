// What hosted services put in front of Redis: a sharding proxy, or TLS that goes by the server's name.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createServer } from 'node:tls'
import { claimPort } from './ports.js'
import { until } from './until.js'

const host = '127.0.0.1'

/** Twemproxy over `servers`, with no `hash_tag`. It listens on a socket path. */
export async function startTwemproxy(servers: { port: number }[]) {
  const dir = mkdtempSync(join(tmpdir(), 'twemproxy-'))
  const path = join(dir, 'socket')
  const pool = ['pool:', `  listen: ${path}`, '  redis: true', '  hash: md5', '  servers:']
  writeFileSync(
    join(dir, 'conf'),
    [...pool, ...servers.map(({ port }) => `    - ${host}:${port}:1`), ''].join('\n'),
  )
  const env = { PATH: `${process.env.PATH}:/usr/sbin` }
  const stats = ['--stats-addr', host, '--stats-port', String(claimPort())]
  const child = spawn('nutcracker', ['--conf-file', join(dir, 'conf'), ...stats], { env, stdio: 'ignore' })
  await once(child, 'spawn')
  const closed = once(child, 'close')
  await until(() => {
    const socket = connect(path)
    return once(socket, 'connect').then(
      () => socket.destroy(),
      () => false,
    )
  })
  return {
    path,
    async stop() {
      child.kill('SIGKILL')
      await closed
      rmSync(dir, { recursive: true })
    },
  }
}

/** A self-signed certificate that names `localhost`, and no address. */
export function makeCertificate() {
  const dir = mkdtempSync(join(tmpdir(), 'certificate-'))
  const [cert, key] = [join(dir, 'cert'), join(dir, 'key')]
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost'
  const files = ['-addext', 'subjectAltName=DNS:localhost', '-out', cert, '-keyout', key]
  execFileSync('openssl', [...request.split(' '), ...files], { stdio: 'ignore' })
  return { cert, key, stop: () => rmSync(dir, { recursive: true }) }
}

/** Ends TLS in front of `target`, and hangs up on a client that does not ask for `localhost` by name. */
export async function startTlsFront(target: { port: number }, { cert, key }: { cert: string; key: string }) {
  const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (client) => {
    if (client.servername !== 'localhost') return client.destroy()
    const upstream = connect(target.port, host)
    client.pipe(upstream).pipe(client)
    for (const socket of [client, upstream]) {
      socket.on('error', () => {}).on('close', () => [client.destroy(), upstream.destroy()])
    }
  })
  await once(server.listen(0, host), 'listening')
  return { port: (server.address() as { port: number }).port, stop: () => void server.close() }
}
