// Prints how many bytes each decision adds to V8's old space, after a burst whose decisions outlived two collections.
import { getHeapSpaceStatistics } from 'node:v8'
import { createLimiter } from 'headgate'

const CALLS = 20_000
const limiter = createLimiter({ ...JSON.parse(process.argv[2]), clock: () => 1.8e12 })
const oldBytes = () =>
  getHeapSpaceStatistics().find(({ space_name }) => space_name === 'old_space').space_used_size

const burst = []
for (let call = 0; call < 400; call++) burst.push(await limiter.consume('ann'))
globalThis.gc({ type: 'minor' })
globalThis.gc({ type: 'minor' })

async function visit() {
  for (let call = 0; call < CALLS; call++) await limiter.consume('ann')
}

for (let round = 0; round < 10; round++) await visit()
globalThis.gc()
const before = oldBytes()
await visit()
console.log((oldBytes() - before) / CALLS)
await limiter.close()
