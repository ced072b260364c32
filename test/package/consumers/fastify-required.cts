import Fastify = require('fastify')
import rateLimit = require('headgate/fastify')

const options: rateLimit.RateLimitOptions = { limit: 5, window: '1m' }
Fastify()
  .register(rateLimit, { by: (request) => request.hostname })
  .register(rateLimit.rateLimit, options)
  .register(rateLimit.default, options)

// @ts-expect-error
Fastify().register(rateLimit, { limit: '5' })
