import assert from 'node:assert/strict'
import { SETTLED_COST } from '../workload/run.js'

const refilling = ['token-bucket', 'gcra', 'leaky-bucket']

function due({ job, limit }, passed) {
  if (job === 'block') return limit
  if (job === 'concurrency') return 0
  return job === 'settle' ? passed * SETTLED_COST : passed
}

/**
 * A limiter that counts nothing admits the right number too, while no limit is reached. So one client's
 * count in the store must match the calls of that client that `passed`, give or take any left `inFlight`.
 * In a run that outlasts its window, it must hold at least those that passed `withinWindow`.
 */
export function assertCharged(run, used, { passed, withinWindow = passed, elapsedMs, inFlight = 0 }) {
  const { algorithm, limit, windowSeconds, scope } = run
  const refilled = refilling.includes(algorithm) ? Math.ceil((limit * elapsedMs) / 1000 / windowSeconds) : 0
  const least = due(run, withinWindow) - refilled
  // Redis counts the whole of a lease, spent or not.
  const most = scope === 'leased' ? limit : due(run, passed) + inFlight
  assert(used >= least && used <= most, `It holds ${used} against a client, not ${least} to ${most}.`)
}

/** Calls that wait all pass in the end, so what shows that they were limited is how many passed in the time. */
export function assertPaced({ limit, windowSeconds }, passed, elapsedMs) {
  const most = limit * Math.ceil(elapsedMs / 1000 / windowSeconds)
  assert(passed <= most, `It let ${passed} calls of one client pass, and its rate allows ${most}.`)
}
