// Twelve clients call an API that allows five requests a second. All of them get through.
// Run: node examples/backoff.js
import { once } from 'node:events'
import express from 'express'
import { fetchWithBackoff } from 'headgate/client'
import rateLimit from 'headgate/express'

const api = express()
api.use(rateLimit({ redis: false, limit: 5, window: '1s' }))
api.get('/report', (_req, res) => res.json({ ready: true }))
const server = api.listen(0, '127.0.0.1')
await once(server, 'listening')
const url = `http://127.0.0.1:${server.address().port}/report`

async function runClient(name) {
  const response = await fetchWithBackoff(url, {
    retry: {
      baseDelay: '250ms',
      maxWait: '10s',
      onRetry: ({ response, delayMs }) => {
        const retryAfter = response.headers.get('retry-after')
        console.log(`${name}: ${response.status}, Retry-After ${retryAfter} s, waiting ${delayMs} ms`)
      },
    },
  })
  console.log(`${name}: ${response.status} ${await response.text()}`)
}

await Promise.all(Array.from({ length: 12 }, (_, index) => runClient(`client ${index + 1}`)))
server.close()
