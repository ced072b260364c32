// Sends eight calls to another service at five a second, and pauses when it answers 429.
// Run: node examples/pacing.js    With REDIS_URL set, all copies that run share the pace and the pause.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { createLimiter } from 'headgate'

// The other service. It is overloaded at its third request.
let received = 0
const upstream = createServer((_req, res) => {
  if (++received === 3) res.writeHead(429, { 'retry-after': 1 })
  res.end()
}).listen(0, '127.0.0.1')
await once(upstream, 'listening')
const url = `http://127.0.0.1:${upstream.address().port}`

const limiter = createLimiter({
  redis: process.env.REDIS_URL || false,
  name: 'outbound',
  algorithm: 'leaky-bucket',
  limit: 5,
  window: '1s',
})

const start = Date.now()
async function send(job) {
  for (let tries = 0; tries < 3; tries++) {
    const turn = await limiter.acquire('upstream', { maxWait: '30s' })
    if (!turn.allowed) break
    const sentAt = Date.now() - start
    const response = await fetch(`${url}/jobs/${job}`, { method: 'PUT' })
    console.log(`${sentAt} ms: job ${job} got ${response.status}`)
    await limiter.observe('upstream', response)
    if (response.status !== 429) return
  }
  console.log(`job ${job} was given up`)
}

await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map(send))
await limiter.close()
upstream.close()
