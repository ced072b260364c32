import { MemoryStore, rateLimit } from 'express-rate-limit'
import { RedisStore } from 'rate-limit-redis'
import { readers } from '../workload/clients.js'

const storeOn = (redis, prefix) =>
  redis ? new RedisStore({ prefix, sendCommand: (...command) => redis.call(...command) }) : new MemoryStore()

/** Its store alone, for weighing. */
export async function limiter({ limit, windowSeconds }, redis) {
  const store = storeOn(redis)
  await store.init({ windowMs: windowSeconds * 1000 })
  return {
    call: (key) => store.increment(key),
    allowed: ({ totalHits }) => totalHits <= limit,
    used: async (key) => (await store.get(key)).totalHits,
  }
}

export function express(app, { by, limit, windowSeconds }, redis) {
  for (const attribute of by) {
    const middleware = rateLimit({
      limit,
      windowMs: windowSeconds * 1000,
      store: storeOn(redis, `${attribute}:`),
      ...(attribute !== 'ip' && { keyGenerator: readers[attribute] }),
      // Of a stack, only one need write the headers.
      legacyHeaders: attribute === by[0],
      validate: false,
    })
    app.use(middleware)
  }
}
