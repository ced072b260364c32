import { metered } from '../harness/redis-meter.js'
import { withChild } from '../harness/with-child.js'
import { requestOf } from '../workload/clients.js'
import { wrk } from './wrk.js'

/** Of a second each. When wrk first hangs up, V8 drops compiled code, so one longer pass would not reach the steady state. */
const WARM_UP_PASSES = 3

/** Times an app under load from wrk. */
export const http = (run, context) =>
  withChild('http', run, context, async (ask, nodes) => {
    const origin = await ask('origin')
    const requests = Array.from({ length: run.keys }, (_, client) => requestOf(run, client))
    const load = { origin, requests, connections: run.connections }

    let refused = 0
    for (let pass = 0; pass < WARM_UP_PASSES; pass++) refused += (await wrk({ ...load, seconds: 1 })).refused
    const figures = await metered(nodes, async () => {
      const cpuBefore = await ask('cpuUs')
      const seconds = Math.max(context.seconds, run.leastSeconds)
      const timed = await wrk({ ...load, seconds, perSecond: run.perSecond })
      refused += timed.refused
      return { ...timed, nodeCpuUs: (await ask('cpuUs')) - cpuBefore }
    })
    await ask('audit', { refused, stops: WARM_UP_PASSES + 1 })
    return figures
  })
