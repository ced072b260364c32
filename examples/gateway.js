// A gateway that limits requests before they reach another service, which need not be written in Node.
// Settings: PORT (3000), UPSTREAM (the service's URL; without it, a small one is started) and REDIS_URL.
import proxy from '@fastify/http-proxy'
import Fastify from 'fastify'
import rateLimit from 'headgate/fastify'

const host = '127.0.0.1'
// Many services take /LOGIN, /login/ and //login for /login, so the gateway's router has to as well.
const gateway = Fastify({
  routerOptions: { caseSensitive: false, ignoreTrailingSlash: true, ignoreDuplicateSlashes: true },
})

await gateway.register(rateLimit, {
  redis: process.env.REDIS_URL || false,
  logger: console,
  rules: { perIp: { limit: 20, window: '1m' } },
  // These are the upstream's paths. The gateway itself has one route, which takes them all.
  routes: {
    'GET /health': false,
    'POST /login': { rules: { perIp: { limit: 3 } } },
    '/reports/*': { cost: 5 },
  },
})
await gateway.register(proxy, { upstream: process.env.UPSTREAM || (await startUpstream()) })

const url = await gateway.listen({ port: Number(process.env.PORT || 3000), host })
console.log(`The fourth gets a 429: curl -si -X POST -w "\\n\\n" "${url}/login?try=[1-4]"`)

function startUpstream() {
  return Fastify()
    .all('/*', (request) => ({ upstream: `${request.method} ${request.url}` }))
    .listen({ port: 0, host })
}
