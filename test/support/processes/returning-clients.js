// Clients who come back after their count has expired, before and after one count that is too large for a small integer.
import { createLimiter } from 'headgate'

const { algorithm, clients, calls } = JSON.parse(process.argv[2])
let now = 1.8e12
const limiter = createLimiter({ algorithm, limit: 1e10, window: '1m', clock: () => now })

async function visit() {
  for (let call = 0; call < calls; call++) {
    now += 20
    await limiter.consume(call % 9 ? `client-${call % clients}` : 'busy')
  }
}

await visit()
await limiter.consume('large', { cost: 5e9 })
await visit()
await limiter.close()
