// What `npm start` runs: a small rate-limited API, with the simulator beside it.
// Settings: PORT (3000; 0 takes a free one) and REDIS_URL (without it, counts are kept in process).
import { extname } from 'node:path'
import express from 'express'
import rateLimit from 'headgate/express'
import { bundleSimulator } from './simulator/bundle.js'

const port = Number(process.env.PORT || 3000)
if (!Number.isInteger(port) || port < 0 || port > 65_535) {
  fail(`PORT is '${process.env.PORT}'. It must be a whole number from 0 to 65535.`)
}
const redis = process.env.REDIS_URL || false

const app = express()
app.use('/api', rateLimit({ redis, name: 'api', limit: 5, window: '10s' }))
app.get('/api/hello', (req, res) => {
  res.json({ hello: 'world', remaining: req.rateLimit.remaining, degraded: req.rateLimit.degraded })
})

for (const [name, text] of await bundleSimulator()) {
  app.get(name === 'index.html' ? ['/', '/index.html'] : `/${name}`, (_req, res) =>
    res.type(extname(name)).send(text),
  )
}

const server = app.listen(port, '127.0.0.1', (error) => {
  if (error) fail(`${error.message}. Choose another port, as in: PORT=0 npm start`)
  const url = `http://127.0.0.1:${server.address().port}`
  console.log(`Simulator  ${url}/
API        ${url}/api/hello (5 requests in 10 s, counted ${redis ? 'in Redis' : 'in process'})

Send six requests, and the last gets a 429:

  curl -si -w "\\n\\n" "${url}/api/hello?try=[1-6]"
`)
})

function fail(message) {
  console.error(message)
  process.exit(1)
}
