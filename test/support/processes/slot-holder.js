// Takes a concurrency slot and holds it until it is killed.
import { once } from 'node:events'
import { createLimiter } from 'headgate'

const limiter = createLimiter(JSON.parse(process.argv[2]))
const { allowed, degraded } = await limiter.consume('job')
process.send({ allowed, degraded })
await once(process, 'message')
await limiter.close()
