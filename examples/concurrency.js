// Each client may run two exports at once. A slot comes free when its response ends, however that happens.
// Run: node examples/concurrency.js    Settings: PORT (3000) and REDIS_URL (without it, in process).
import { setTimeout as sleep } from 'node:timers/promises'
import express from 'express'
import rateLimit from 'headgate/express'

const twoAtOnce = rateLimit({
  redis: process.env.REDIS_URL || false,
  name: 'exports',
  algorithm: 'concurrency',
  limit: 2,
  // How long the slots of a server that has died stay taken. An export may last longer.
  window: '10s',
})

const app = express()
app.get('/export', twoAtOnce, async (_req, res) => {
  res.type('text')
  // The slot goes with the client, so the work must stop too.
  for (let row = 1; row <= 30 && !res.closed; row++) {
    res.write(`row ${row}\n`)
    await sleep(500)
  }
  res.end()
})

const server = app.listen(Number(process.env.PORT || 3000), '127.0.0.1', (error) => {
  if (error) throw error
  console.log(`An export takes 15 s. Start three at once, and one gets a 429:

  curl -N --no-progress-meter -w "\\n" --parallel --parallel-immediate "http://127.0.0.1:${server.address().port}/export?try=[1-3]"
`)
})
