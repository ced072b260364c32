import { promisify } from 'node:util'
import rateLimit from '@fastify/rate-limit'
import LocalStore from '@fastify/rate-limit/store/LocalStore.js'
import RedisStore from '@fastify/rate-limit/store/RedisStore.js'
import { readers } from '../workload/clients.js'
import { quotaHeaders } from './by-hand.js'

/** Its store alone, for weighing. */
export function limiter({ keys, limit, windowSeconds }, redis) {
  const store = redis ? new RedisStore(false, false, redis) : new LocalStore(false, false, keys)
  const promised = (method) => promisify((key, done) => store[method](key, done, windowSeconds * 1000, limit))
  return {
    call: promised('incr'),
    allowed: ({ current }) => current <= limit,
    used: async (key) => (await promised('read')(key)).current,
  }
}

export async function fastify(app, { by, limit, windowSeconds }, redis) {
  await app.register(rateLimit, {
    redis,
    max: limit,
    timeWindow: windowSeconds * 1000,
    global: by.length === 1,
    // Its default builds an Error, with a stack, for each denial.
    errorResponseBuilder: (_request, { statusCode }) => ({ statusCode, message: 'Too Many Requests' }),
  })
  if (by.length === 1) return

  // The plugin applies one limit to a request. `createRateLimit` is its way to more, here in parallel.
  const checks = by.map((attribute) => app.createRateLimit({ keyGenerator: readers[attribute] }))
  app.addHook('onRequest', async (request, reply) => {
    const results = await Promise.all(checks.map((check) => check(request)))
    quotaHeaders(reply, 'header', limit, results[0].remaining, results[0].ttl)
    if (results.some((result) => result.isExceeded)) return reply.status(429).send()
  })
}
