import { once } from 'node:events'
import { connect, createServer } from 'node:net'

/** A loopback port that passes everything on to `port`, holding each request for a millisecond. */
export async function startDelayProxy({ host, port }) {
  const proxy = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host, port, noDelay: true })
    client.on('data', (chunk) => setTimeout(() => upstream.write(chunk), 1))
    upstream.pipe(client)
    client.on('error', () => {}).on('close', () => upstream.destroy())
    upstream.on('error', () => client.destroy())
  })
  await once(proxy.listen(0, host), 'listening')
  return { host, port: proxy.address().port, stop: () => proxy.close() }
}
