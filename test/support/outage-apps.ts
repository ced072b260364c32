// The same small API on each framework, listening on loopback. `/login` always answers 401.
import { once } from 'node:events'
import express from 'express'
import Fastify from 'fastify'
import expressRateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'

const host = '127.0.0.1'

async function startFastify(options) {
  const app = Fastify({ forceCloseConnections: true })
  const seen = { logins: 0 }
  await app.register(fastifyRateLimit, options)
  app.get('/', async () => 'ok')
  app.post('/login', (_, reply) => reply.code(401).send(`guess ${++seen.logins}`))
  return { url: await app.listen({ host, port: 0 }), seen, stop: () => app.close() }
}

async function startExpress(options) {
  const middleware = expressRateLimit(options)
  const seen = { logins: 0 }
  const server = express()
    .use(middleware)
    .get('/', (_, res) => res.send('ok'))
    .post('/login', (_, res) => res.status(401).send(`guess ${++seen.logins}`))
    .listen(0, host)
  await once(server, 'listening')
  async function stop() {
    server.close().closeAllConnections()
    await middleware.limiter.close()
  }
  return { url: `http://${host}:${server.address().port}`, seen, stop }
}

export const frameworks = [
  { name: 'Fastify', start: startFastify },
  { name: 'Express', start: startExpress },
]
