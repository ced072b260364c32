// A script that makes one check and never closes its limiter.
import { createLimiter } from 'headgate'

const logger = { warn() {}, info() {} }
const limiter = createLimiter({ ...JSON.parse(process.argv[2]), logger })
const { allowed, degraded } = await limiter.consume('script')
process.send({ allowed, degraded })
