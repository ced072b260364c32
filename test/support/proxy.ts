// A loopback TCP proxy in front of a test's Redis, which fails in the ways that networks do.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

export async function startProxy(target: { host: string; port: number }) {
  const host = '127.0.0.1'
  const links = new Set<{ swallowing: boolean; cut: () => void }>()
  let swallowingNew = false
  let refusing = false
  let muted = false
  let doomed: string | undefined

  const server = createServer({ noDelay: true }, (client) => {
    if (refusing) return client.destroy()
    const upstream = connect({ host: target.host, port: target.port, noDelay: true })
    let cutOnReply = false
    const link = {
      swallowing: swallowingNew,
      cut() {
        links.delete(link)
        client.destroy()
        upstream.destroy()
      },
    }
    links.add(link)
    client.on('data', (bytes) => {
      if (link.swallowing) {
        proxy.swallowedBytes += bytes.length
        return
      }
      if (doomed !== undefined && bytes.includes(doomed)) {
        doomed = undefined
        cutOnReply = true
      }
      if (proxy.delayMs > 0) setTimeout(() => upstream.write(bytes), proxy.delayMs)
      else upstream.write(bytes)
    })
    upstream.on('data', (bytes) => {
      if (cutOnReply) {
        proxy.lostReplies++
        link.cut()
      } else if (!link.swallowing && !muted) client.write(bytes)
    })
    for (const socket of [client, upstream]) socket.on('error', link.cut).on('close', link.cut)
  })
  await once(server.listen(0, host), 'listening')

  const { port } = server.address() as { port: number }
  const proxy = {
    host,
    port,
    url: `redis://${host}:${port}`,
    swallowedBytes: 0,
    lostReplies: 0,
    /** How long commands take to reach Redis. */
    delayMs: 0,
    /** Connections stay open and carry nothing, now and until `fix`. */
    swallow() {
      swallowingNew = true
      for (const link of links) link.swallowing = true
    },
    /** Redis gets every command, and its replies are lost, now and until `fix`. */
    swallowReplies() {
      muted = true
    },
    /** Every connection is closed at once, now and until `fix`. */
    refuse() {
      refusing = true
      proxy.cut()
    },
    /** New connections work again. Those that swallowed bytes stay dead. */
    fix() {
      swallowingNew = refusing = muted = false
    },
    /** Closes every connection, as TCP does once it gives up. */
    cut() {
      for (const link of links) link.cut()
    },
    /** Redis runs the next command that contains `text`, and the connection breaks before its reply. */
    loseReplyTo(text: string) {
      doomed = text
    },
    async stop() {
      proxy.cut()
      await once(server.close(), 'close')
    },
  }
  return proxy
}
