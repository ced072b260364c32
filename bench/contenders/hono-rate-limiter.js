import { RedisStore, rateLimiter } from 'hono-rate-limiter'

export function hono(app, { limit, windowSeconds }, redis) {
  // Its store expects the methods of Upstash's client.
  const client = {
    scriptLoad: (script) => redis.script('LOAD', script),
    evalsha: (sha, keys, args) => redis.evalsha(sha, keys.length, ...keys, ...args),
  }
  const keyGenerator = (c) => c.req.header('x-forwarded-for')
  app.use(
    rateLimiter({ limit, windowMs: windowSeconds * 1000, keyGenerator, store: new RedisStore({ client }) }),
  )
}
