export type { RateLimitMiddleware, RateLimitOptions } from './adapters/hono/middleware.js'
export { rateLimit, rateLimit as default } from './adapters/hono/middleware.js'
