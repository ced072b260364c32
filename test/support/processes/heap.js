// Limits one client, then makes `checks` checks of distinct keys, and reports the memory in use at
// each quarter. Needs --expose-gc. Waits for a message first, so that a test can break Redis.
import { once } from 'node:events'
import { setImmediate } from 'node:timers/promises'
import { createLimiter } from 'headgate'

const { options, checks } = JSON.parse(process.argv[2])
const limiter = createLimiter({ ...options, logger: { warn() {}, info() {} } })

function bytesInUse() {
  globalThis.gc()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

await limiter.consume('earlier')
process.send('ready')
await once(process, 'message')
while ((await limiter.consume('earlier')).remaining > 0);
const deniedBefore = !(await limiter.consume('earlier')).allowed

const bytes = [bytesInUse()]
for (let sent = 1; sent <= checks; sent++) {
  await limiter.consume(`client-${sent}`)
  if (sent % 1000 === 0) await setImmediate()
  if (sent % (checks / 4) === 0) bytes.push(bytesInUse())
}
process.send({ bytes, deniedBefore, deniedAfter: !(await limiter.consume('earlier')).allowed })
