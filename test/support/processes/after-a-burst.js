// Prints how many bytes each decision adds to V8's old space, after a burst whose decisions outlived two collections.
import { getHeapSpaceStatistics } from 'node:v8'
import { createLimiter } from 'headgate'

const options = JSON.parse(process.argv[2])
const CALLS = options.redis ? 3000 : 20_000
// Not ioredis, whose own commands stay until a full collection.
const redis = options.redis && (await (await import('redis')).createClient({ url: options.redis }).connect())
const limiter = createLimiter(redis ? { ...options, redis } : { ...options, clock: () => 1.8e12 })
const oldBytes = () =>
  getHeapSpaceStatistics().find(({ space_name }) => space_name === 'old_space').space_used_size

const burst = []
for (let call = 0; call < 400; call++) burst.push(await limiter.consume('ann'))
globalThis.gc({ type: 'minor' })
globalThis.gc({ type: 'minor' })

async function visit() {
  for (let call = 0; call < CALLS; call++) {
    if ((await limiter.consume('ann')).degraded) throw new Error('A decision was degraded.')
  }
}

for (let round = 0; round < 10; round++) await visit()
globalThis.gc()
const before = oldBytes()
await visit()
console.log((oldBytes() - before) / CALLS)
await limiter.close()
redis?.destroy()
