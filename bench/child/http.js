// Serves a small JSON reply behind a limiter, on any of the frameworks.
import assert from 'node:assert/strict'
import { requestOf } from '../workload/clients.js'
import { routePattern } from '../workload/routes.js'
import { assertCharged } from './audit.js'
import { frameworks } from './frameworks.js'
import { stopwatch } from './stopwatch.js'

/** A contender mounts itself with its function that has the framework's name: `(app, run, redis)`. */
export async function setUp(contender, run, connect) {
  const redis = await connect()
  const probe = requestOf(run, 0)
  const probeUser = probe.headers['x-user']
  const sinceSetUp = stopwatch()
  let admitted = 0
  let probeAdmitted = 0
  let degraded = 0

  const server = await frameworks[run.framework](
    (app) => contender[run.framework](app, run, redis),
    Array.from({ length: run.routes }, (_, index) => routePattern(index)),
    (user, decision) => {
      admitted++
      if (user === probeUser) probeAdmitted++
      if (decision?.degraded) degraded++
    },
  )
  // The second collection moves the app to the old generation, where a real server's is by its first request. Express
  // then stores a route's parameters by a slower path, and without this only contenders with more code to load would pay.
  globalThis.gc()
  globalThis.gc()
  const { address, port } = server.address()
  const origin = `http://${address}:${port}`

  /** `refused` is how many error statuses wrk saw, and `stops` how often it hung up on open requests. */
  async function audit({ refused, stops }) {
    const flood = run.keys === 1
    assert.equal(degraded, 0, `${degraded} decisions were degraded.`)
    if (flood) assert.equal(admitted, run.limit, `It admitted ${admitted} under a limit of ${run.limit}.`)
    else assert.equal(refused, 0, `It refused ${refused} requests that were within the limit.`)

    const { status, headers } = await fetch(origin + probe.path, probe)
    assert.equal(status, flood ? 429 : 200)
    if (['no limiter', 'headers alone'].includes(run.contender)) return
    // hono-rate-limiter sends only IETF fields, so on Hono every contender does.
    const prefix = run.framework === 'hono' ? 'ratelimit' : 'x-ratelimit'
    const hasPolicy = prefix === 'ratelimit' && run.contender !== 'hitlimit'
    const fields = ['limit', ...(hasPolicy ? ['policy'] : []), 'remaining', 'reset']
    assert.deepEqual(
      [...headers.keys()].filter((name) => /ratelimit|retry/.test(name)),
      [...(flood ? ['retry-after'] : []), ...fields.map((field) => `${prefix}-${field}`)],
    )
    const used = headers.get(`${prefix}-limit`) - headers.get(`${prefix}-remaining`)
    assertCharged(run, used, { passed: probeAdmitted, elapsedMs: sinceSetUp().elapsedMs, inFlight: stops })
  }

  return { origin: () => origin, cpuUs: () => sinceSetUp().nodeCpuUs, audit }
}
