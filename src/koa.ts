export type { RateLimitMiddleware, RateLimitOptions } from './adapters/koa/middleware.js'
export { rateLimit, rateLimit as default } from './adapters/koa/middleware.js'
