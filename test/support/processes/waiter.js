// Waits for one turn, gives up on another that is an hour away, and never closes its limiter.
import { createLimiter } from 'headgate'

const limiter = createLimiter(JSON.parse(process.argv[2]))
await limiter.block('soon', '300ms')
await limiter.block('late', '1h')
const { allowed, degraded } = await limiter.acquire('soon')
const error = await limiter.acquire('late', { signal: AbortSignal.timeout(50) }).catch(({ name }) => name)
process.send({ allowed, degraded, error })
