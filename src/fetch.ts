export type { RateLimitOptions, RateLimitWrapper } from './adapters/fetch/wrapper.js'
export { rateLimit, rateLimit as default } from './adapters/fetch/wrapper.js'
