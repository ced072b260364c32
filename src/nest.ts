export { RateLimit, type RateLimitRouteOptions } from './adapters/nest/decorator.js'
export { type RateLimitAsyncOptions, RateLimitModule, RateLimitService } from './adapters/nest/module.js'
export type { RateLimitOptions } from './adapters/nest/options.js'
