import Fastify from 'fastify'
import type { Decision, Limiter } from 'headgate'
import rateLimit, { rateLimit as named, type RateLimitOptions } from 'headgate/fastify'
import { fromRedis } from 'headgate/policy'

const options: RateLimitOptions = { redis: 'redis://localhost', policy: fromRedis(), hook: 'preHandler' }
const app = Fastify()
app.register(named, options)
app.register(rateLimit, { identify: { user: (request) => request.headers.authorization } })
export const limiter: Limiter = app.limiter

app.get('/health', { config: { rateLimit: false } }, () => 'ok')
app.post('/export', { config: { rateLimit: { cost: (request) => request.url.length } } }, (request) => {
  const decision: Decision | undefined = request.rateLimit
  // @ts-expect-error
  return [decision, request.rateLimit?.left]
})

// @ts-expect-error
app.register(rateLimit, { limit: 5, window: 60 })
// @ts-expect-error
app.get('/', { config: { rateLimit: { limit: '5' } } }, () => 'ok')
