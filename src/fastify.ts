export type { RateLimitOptions } from './adapters/fastify/plugin.js'
export { rateLimit, rateLimit as default } from './adapters/fastify/plugin.js'
