const assert = require('node:assert/strict')
const express = require('express')
const rateLimit = require('headgate/express')

assert.equal(require('headgate/express').rateLimit, rateLimit)
assert.equal(require('headgate/express').default, rateLimit)

const server = express()
  .use(rateLimit({ redis: process.env.REDIS_URL, limit: 2, window: '1m' }))
  .get('/', (req, res) => res.json(req.rateLimit))
  .listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`))
