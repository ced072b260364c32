// Steady traffic to keep a limiter busy while a test breaks its Redis.
import { until } from './until.js'

const INTERVAL_MS = 5
const MOST_TICKS = 6000

/** One check for each subject every few milliseconds, whether or not earlier ones were answered. */
export function startTraffic(limiter, subjects: unknown[] = ['steady']) {
  const samples = []
  const errors = []
  const inFlight = new Set()
  let ticks = 0
  let sent = 0
  let lastTickAt = performance.now()
  // Time for which this process did not run. A busy machine is not the limiter's doing.
  let stalledMs = 0
  const now = () => performance.now() - stalledMs - Math.max(0, performance.now() - lastTickAt - INTERVAL_MS)

  async function send(subject) {
    const index = sent++
    const sentAt = now()
    let immediate = true
    // Runs before any I/O or timer can: a decision that beats it waited for nothing.
    setImmediate(() => {
      immediate = false
    })
    const decision = await limiter.consume(subject)
    samples.push({ ...decision, subject, index, immediate, waitedMs: now() - sentAt })
  }

  const timer = setInterval(() => {
    stalledMs += Math.max(0, performance.now() - lastTickAt - INTERVAL_MS - 1)
    lastTickAt = performance.now()
    if (++ticks === MOST_TICKS) clearInterval(timer)
    for (const subject of subjects) {
      const sending = send(subject)
        .catch((error) => errors.push(error))
        .finally(() => inFlight.delete(sending))
      inFlight.add(sending)
    }
  }, INTERVAL_MS)

  /** The decisions on the next `count` checks to be sent. */
  async function next(count: number) {
    const from = sent
    const wanted = () => samples.filter(({ index }) => index >= from && index < from + count)
    await until(() => sent >= from + count && wanted().length === count)
    return wanted()
  }

  async function untilAll(degraded: boolean) {
    const run = 3 * subjects.length
    const from = samples.length
    await until(
      () => samples.length >= from + run && samples.slice(-run).every((s) => s.degraded === degraded),
    )
  }

  return {
    samples,
    next,
    untilHealthy: () => untilAll(false),
    untilDegraded: () => untilAll(true),
    /** Resolves with every decision, and throws if any check was rejected. */
    async stop() {
      clearInterval(timer)
      await Promise.all(inFlight)
      if (errors.length > 0) throw errors[0]
      return samples
    },
  }
}
