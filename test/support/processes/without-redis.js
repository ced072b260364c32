// Tells its parent what a limiter without `redis` warns of.
import { createLimiter } from 'headgate'

const warnings = []
createLimiter({ logger: { warn: (message) => warnings.push(message), info() {} } })
process.send(warnings, () => process.exit())
