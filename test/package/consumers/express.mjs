import assert from 'node:assert/strict'
import express from 'express'
import rateLimit, { rateLimit as named } from 'headgate/express'

assert.equal(named, rateLimit)

const server = express()
  .use(rateLimit({ redis: process.env.REDIS_URL, limit: 2, window: '1m' }))
  .get('/', (req, res) => res.json(req.rateLimit))
  .listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`))
