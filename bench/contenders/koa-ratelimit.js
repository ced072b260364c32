import rateLimit from 'koa-ratelimit'

export function koa(app, { limit, windowSeconds }, redis) {
  app.use(rateLimit({ driver: 'redis', db: redis, max: limit, duration: windowSeconds * 1000 }))
}
