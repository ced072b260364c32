// Measures what waiters cost, at each of `counts`, and then closes the limiter. Needs --expose-gc.
import { setImmediate } from 'node:timers/promises'
import { createLimiter } from 'headgate'

const { counts } = JSON.parse(process.argv[2])
const limiter = createLimiter({ limit: 1, window: '1h' })
const { signal } = new AbortController()
await limiter.consume('api')

async function heapUsed() {
  await setImmediate()
  globalThis.gc()
  return process.memoryUsage().heapUsed
}

const empty = await heapUsed()
const bytesEach = []
let waiting = 0
let released = 0
const release = () => released++
for (const count of counts) {
  for (; waiting < count; waiting++) limiter.acquire('api', { signal }).catch(release)
  bytesEach.push(((await heapUsed()) - empty) / count)
}
const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length
await limiter.close()
const bytesLeft = (await heapUsed()) - empty
process.send({ bytesEach, timers, released, bytesLeft })
