import { readers } from '../workload/clients.js'

/** It opens a connection of its own, so ours only tells it where, and with which setting. */
async function storeOn(redis, keyPrefix) {
  if (!redis) {
    const { memoryStore } = await import('@joint-ops/hitlimit')
    return memoryStore()
  }
  const { redisStore } = await import('@joint-ops/hitlimit/stores/redis')
  const { host, port, enableAutoPipelining } = redis.options
  const query = enableAutoPipelining ? '?enableAutoPipelining=true' : ''
  return redisStore({ url: `redis://${host}:${port}${query}`, keyPrefix })
}

/** It has no call outside HTTP, so this is its store alone, which returns a count and builds no decision. */
export async function limiter({ by, attributes, limit, windowSeconds }, redis) {
  const store = await storeOn(redis)
  const windowMs = windowSeconds * 1000
  const hit = (key) => store.hit(key, windowMs, limit)
  const fits = ({ count }) => count <= limit
  return {
    call: attributes ? (subject) => Promise.all(by.map((name) => hit(subject[name]))) : hit,
    allowed: attributes ? (results) => results.every(fits) : fits,
    // The store cannot be read without counting.
    used: async (subject) => (await hit(attributes ? subject[by[0]] : subject)).count - 1,
  }
}

/** One set of options for each rule. Of a stack, only one need write the headers. */
const stackOf = ({ by, limit, windowSeconds }, redis) =>
  Promise.all(
    by.map(async (attribute) => ({
      limit,
      window: windowSeconds * 1000,
      store: await storeOn(redis, `${attribute}:`),
      ...(attribute !== 'ip' && { key: readers[attribute] }),
      headers: { standard: false, legacy: attribute === by[0] },
    })),
  )

export async function fastify(app, run, redis) {
  const { hitlimit } = await import('@joint-ops/hitlimit/fastify')
  for (const options of await stackOf(run, redis)) await app.register(hitlimit, options)
}

export async function express(app, run, redis) {
  const { hitlimit } = await import('@joint-ops/hitlimit')
  for (const options of await stackOf(run, redis)) app.use(hitlimit(options))
}

export async function nest({ imports, providers }, run, redis) {
  const { APP_GUARD } = await import('@nestjs/core')
  const { HitLimitGuard, HitLimitModule } = await import('@joint-ops/hitlimit/nest')
  const [options] = await stackOf(run, redis)
  imports.push(HitLimitModule.register(options))
  providers.push({ provide: APP_GUARD, useExisting: HitLimitGuard })
}

export async function hono(app, run, redis) {
  const { hitlimit } = await import('@joint-ops/hitlimit/hono')
  const [options] = await stackOf(run, redis)
  // It has no policy field, which the other contenders send.
  app.use(hitlimit({ ...options, headers: { standard: true, legacy: false } }))
}

/** No run of `node` reaches its limit, so its refusal is bare. */
export async function node(handler, run, redis) {
  const { createHitLimit } = await import('@joint-ops/hitlimit/node')
  const [options] = await stackOf(run, redis)
  const limiter = createHitLimit({ ...options, key: (request) => request.headers['x-forwarded-for'] })
  return async (request, response) => {
    const { allowed, headers } = await limiter.check(request)
    for (const name in headers) response.setHeader(name, headers[name])
    if (allowed) handler(request, response)
    else response.writeHead(429).end()
  }
}
