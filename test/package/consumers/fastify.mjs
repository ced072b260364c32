import assert from 'node:assert/strict'
import Fastify from 'fastify'
import rateLimit, { rateLimit as named } from 'headgate/fastify'

assert.equal(named, rateLimit)

const app = Fastify()
await app.register(import('headgate/fastify'), { redis: process.env.REDIS_URL, limit: 2, window: '1m' })
app.get('/', (request) => request.rateLimit)
console.log(await app.listen({ port: 0, host: '127.0.0.1' }))
