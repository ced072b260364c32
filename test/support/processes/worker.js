// Makes a limiter without Redis in a primary and in its worker. Each warning is printed with who gave it.
import cluster from 'node:cluster'
import { createLimiter } from 'headgate'

const who = cluster.isPrimary ? 'primary' : 'worker'
for (const redis of [undefined, false]) {
  createLimiter({ redis, logger: { warn: (line) => console.log(`${who} ${redis}: ${line}`), info() {} } })
}
if (cluster.isPrimary) cluster.fork()
else cluster.worker.disconnect()
