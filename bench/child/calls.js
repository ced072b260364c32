// Calls a limiter directly, from a fixed number of loops.
import assert from 'node:assert/strict'
import { createHistogram } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { callsPerClient, clientAt, subjectMaker } from '../workload/clients.js'
import { assertCharged, assertPaced } from './audit.js'
import { stopwatch } from './stopwatch.js'

// Reading the clock costs as much as a decision in process, so few calls are timed. A prime, so that
// they fall on every position in a batch.
const TIMED_ONE_IN = 61

// A slot is freed at once, and `acquire` waits for its turn, so more calls than the limit can pass.
const NEVER_REFUSED = ['block', 'concurrency', 'acquire']

/**
 * A contender's `limiter(run, redis)` gives:
 * - `call(subject)`: a promise, which is awaited bare, with no wrapper to slow it
 * - `allowed(result)`, and `isDenial(error)` if it denies by rejecting
 * - `used(subject)`: how much the store holds against this client
 * - `close()`, if it has something to write before it ends
 */
export async function setUp(contender, run, connect) {
  const fleet = await Promise.all(
    Array.from({ length: run.fleet }, async () => contender.limiter(run, await connect())),
  )
  const { used, close } = fleet[0]
  const subjectOf = subjectMaker(run)
  const sinceSetUp = stopwatch()
  let made = 0
  let admitted = 0
  /** When each stretch began, and how many calls had been made by then. */
  const stretches = []

  async function drive(forMs, untilMade = 0, pauseMs = 0) {
    stretches.push({ startedAt: performance.now(), made })
    const latencyNs = createHistogram()
    const first = made
    const endsAt = performance.now() + forMs
    let overdue = forMs === 0

    async function loop(_, index) {
      const { call, allowed, isDenial } = fleet[index % fleet.length]
      while (!overdue || made < untilMade) {
        if (pauseMs) await sleep(2 * pauseMs * Math.random())
        const startedAt = made % TIMED_ONE_IN === 0 ? performance.now() : 0
        try {
          if (allowed(await call(subjectOf(clientAt(run, made++))))) admitted++
        } catch (error) {
          if (!isDenial?.(error)) throw error
        }
        if (startedAt === 0) continue
        const now = performance.now()
        latencyNs.record(Math.ceil((now - startedAt) * 1e6) || 1)
        overdue ||= now >= endsAt
      }
    }

    const read = stopwatch()
    await Promise.all(Array.from({ length: run.inFlight }, loop))
    const [p50Ms, p99Ms] = [50, 99].map((percentile) => latencyNs.percentile(percentile) / 1e6)
    return { ...read(), count: made - first, p50Ms, p99Ms }
  }

  async function audit() {
    const held = await used(subjectOf(0))
    const windowStart = performance.now() - run.windowSeconds * 1000
    const madeBefore = stretches.find(({ startedAt }) => startedAt > windowStart)?.made ?? made
    const passingOf = (count) =>
      callsPerClient(run, count).map((calls) =>
        NEVER_REFUSED.includes(run.job) ? calls : Math.min(calls, run.limit),
      )
    const passing = passingOf(made)
    const due = passing.reduce((total, calls) => total + calls)
    assert.equal(admitted, due, `It admitted ${admitted} of ${made} calls, and should have admitted ${due}.`)
    const withinWindow = passing[0] - (passingOf(madeBefore)[0] ?? 0)
    const { elapsedMs } = sinceSetUp()
    assertCharged(run, held, { passed: passing[0], withinWindow, elapsedMs })
    if (run.job === 'acquire') assertPaced(run, passing[0], elapsedMs)
  }

  function heapBytes() {
    globalThis.gc()
    globalThis.gc()
    const { heapUsed, arrayBuffers } = process.memoryUsage()
    return heapUsed + arrayBuffers
  }

  return { drive, audit, heapBytes, close }
}
