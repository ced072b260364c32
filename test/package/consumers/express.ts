import express from 'express'
import type { Decision, Limiter } from 'headgate'
import rateLimit, {
  rateLimit as named,
  type RateLimitMiddleware,
  type RateLimitOptions,
} from 'headgate/express'
import { fromFile } from 'headgate/policy'

const options: RateLimitOptions = {
  identify: { user: (req) => req.get('x-user') },
  rules: { perUser: { by: 'user', limit: (req) => (req.secure ? 60 : 6), window: '1m' } },
  onLimit: (_req, res, decision) => res.json({ wait: decision.retryAfterMs }),
}
const middleware: RateLimitMiddleware = rateLimit(options)
export const limiter: Limiter = middleware.limiter

express()
  .use(middleware)
  .get('/users/:id', named({ policy: fromFile('limits.yaml') }), (req, res) => {
    const id: string = req.params.id
    const decision: Decision | undefined = req.rateLimit
    // @ts-expect-error
    res.json([id, decision, req.rateLimit?.left])
  })

// @ts-expect-error
rateLimit({ limit: 5, window: 60 })
// @ts-expect-error
named({ by: (req) => req.noSuchThing })
