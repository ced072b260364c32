import { expect, test } from 'vitest'
import { backendOf } from '../../src/limiter/backend.js'
import { Engine } from '../../src/limiter/engine.js'

test("a policy that does not fit a route's own options names them as the user wrote them", () => {
  const options = { rules: { api: { limit: 5, window: '1m' } } }
  const { policy } = new Engine(options, backendOf(options))
  policy.declare('GET /a', { rules: { api: false } }, 'on GET /a, @RateLimit')
  expect(() => policy.set({ rules: {} })).toThrow('on GET /a, @RateLimit.rules.api is false')
})
