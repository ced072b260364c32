// One of several processes that hammer the same limits. It makes `checks` checks over `subjects`,
// or as many as it can in `forMs`, and reports what was admitted.
import { once } from 'node:events'
import { setImmediate } from 'node:timers/promises'
import { createLimiter } from 'headgate'
import { Cluster } from 'ioredis'

const { options, nodes, subjects, checks = 5e6, forMs = 15_000, inFlight = 100 } = JSON.parse(process.argv[2])
const limiter = createLimiter({ ...options, ...(nodes && { redis: new Cluster(nodes) }) })
await limiter.peek(subjects[0])
process.send('ready')
await once(process, 'message')

const report = { sent: 0, degraded: 0, admitted: [], thresholds: [], startedAt: Date.now(), endedAt: 0 }

limiter.on('threshold', (event) => report.thresholds.push(event))

async function hammer() {
  while (report.sent < checks && Date.now() < report.startedAt + forMs) {
    const subject = subjects[report.sent++ % subjects.length]
    const askedAt = Date.now()
    const { allowed, degraded } = await limiter.consume(subject)
    if (degraded) report.degraded++
    if (allowed) report.admitted.push({ subject, askedAt, answeredAt: Date.now() })
    // A decision made in process is only a microtask away, and would starve the connection.
    await setImmediate()
  }
}

await Promise.all(Array.from({ length: inFlight }, hammer))
report.endedAt = Date.now()
process.send(report)
// Stays until it is killed, so that refunds still on their way arrive.
await once(process, 'message')
