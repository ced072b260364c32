const assert = require('node:assert/strict')
const { rateLimit } = require('headgate/fastify')

assert.equal(require('headgate/fastify'), rateLimit)
assert.equal(require('headgate/fastify').default, rateLimit)

require('fastify')()
  .register(require('headgate/fastify'), { redis: process.env.REDIS_URL, limit: 2, window: '1m' })
  .get('/', (request) => request.rateLimit)
  .listen({ port: 0, host: '127.0.0.1' })
  .then(console.log)
