export type { RateLimitMiddleware, RateLimitOptions } from './adapters/express/middleware.js'
export { rateLimit, rateLimit as default } from './adapters/express/middleware.js'
