// Serves a small JSON reply behind a limiter, on Fastify or Express.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { requestOf } from '../workload/clients.js'
import { routePattern } from '../workload/routes.js'
import { assertCharged } from './audit.js'
import { stopwatch } from './stopwatch.js'

const host = '127.0.0.1'
const trustOneProxy = (_address, hop) => hop === 0

const frameworks = {
  async fastify(mount, patterns, handler) {
    const { fastify } = await import('fastify')
    const app = fastify({ trustProxy: trustOneProxy })
    await mount(app)
    for (const pattern of patterns) app.get(pattern, handler)
    await app.listen({ host, port: 0 })
    return app.server
  },
  async express(mount, patterns, handler) {
    const { default: express } = await import('express')
    const app = express().set('trust proxy', trustOneProxy)
    await mount(app)
    for (const pattern of patterns) app.get(pattern, handler)
    const server = app.listen(0, host)
    await once(server, 'listening')
    return server
  },
}

/** A contender's `fastify(app, run, redis)` or `express(app, run, redis)` mounts it. */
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
    (request, response) => {
      admitted++
      if (request.headers['x-user'] === probeUser) probeAdmitted++
      if (request.rateLimit?.degraded) degraded++
      response.send({ ok: true })
    },
  )
  const origin = `http://${host}:${server.address().port}`

  /** `refused` is how many error statuses wrk saw, and `stops` how often it hung up on open requests. */
  async function audit({ refused, stops }) {
    const flood = run.keys === 1
    assert.equal(degraded, 0, `${degraded} decisions were degraded.`)
    if (flood) assert.equal(admitted, run.limit, `It admitted ${admitted} under a limit of ${run.limit}.`)
    else assert.equal(refused, 0, `It refused ${refused} requests that were within the limit.`)

    const { status, headers } = await fetch(origin + probe.path, probe)
    assert.equal(status, flood ? 429 : 200)
    if (['no limiter', 'headers alone'].includes(run.contender)) return
    assert.deepEqual(
      [...headers.keys()].filter((name) => /ratelimit|retry/.test(name)),
      [...(flood ? ['retry-after'] : []), 'x-ratelimit-limit', 'x-ratelimit-remaining', 'x-ratelimit-reset'],
    )
    const used = headers.get('x-ratelimit-limit') - headers.get('x-ratelimit-remaining')
    assertCharged(run, used, { passed: probeAdmitted, elapsedMs: sinceSetUp().elapsedMs, inFlight: stops })
  }

  return { origin: () => origin, cpuUs: () => sinceSetUp().nodeCpuUs, audit }
}
