// A multi-tenant API on Fastify. The limits are in policy.yaml, and the settings in limits.js.
// Run: PORT=3000 node examples/multi-tenant/fastify.js
import Fastify from 'fastify'
import rateLimit from 'headgate/fastify'
import { authenticate, unauthorized } from './accounts.js'
import { limits } from './limits.js'

const app = Fastify()
app.decorateRequest('user', null)

// The rule per address runs before a route's authentication, and the rules that need the user run after it.
await app.register(rateLimit, { ...limits, logger: console })

async function onRequest(request, reply) {
  request.user = authenticate(request.headers)
  if (!request.user) return reply.code(401).send(unauthorized)
}

app.get('/health', () => ({ ok: true }))
app.get('/reports', { onRequest }, (request) => ({ user: request.user, rules: request.rateLimit?.rules }))
app.post('/export', { onRequest }, (request) => ({ exported: request.user.tenant }))

const url = await app.listen({ port: Number(process.env.PORT || 3000), host: '127.0.0.1' })
console.log(`Try: curl -i -H 'x-api-key: acme-1' ${url}/reports`)
