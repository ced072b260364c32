export type { RateLimitMiddleware, RateLimitOptions } from './adapters/node/middleware.js'
export { rateLimit, rateLimit as default } from './adapters/node/middleware.js'
