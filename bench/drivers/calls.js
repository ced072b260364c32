import { metered } from '../harness/redis-meter.js'
import { withChild } from '../harness/with-child.js'

/** Times direct calls to a limiter. */
export const calls = (run, context) =>
  withChild('calls', run, context, async (ask, nodes) => {
    await ask('drive', run.warmUpSeconds * 1000, run.prefill)
    const seconds = Math.max(context.seconds, run.leastSeconds)
    const figures = await metered(nodes, () => ask('drive', seconds * 1000))
    await ask('audit')
    return figures
  })
