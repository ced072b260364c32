import { bytesFreedByFlush, metered } from '../harness/redis-meter.js'
import { withChild } from '../harness/with-child.js'

/** Times direct calls to a limiter, for `stretches` in a row. */
export const calls = (run, { seconds, stretches, ...context }) =>
  withChild('calls', run, context, async (ask, nodes) => {
    // A second at a time, so that the audit knows which calls are still within the window.
    for (let left = run.warmUpSeconds; left > 0; left--) await ask('drive', Math.min(left, 1) * 1000)
    if (run.prefill) await ask('drive', 0, run.prefill)

    const forMs = Math.max(seconds, run.leastSeconds) * 1000
    const samples = []
    while (samples.length < stretches)
      samples.push(await metered(nodes, () => ask('drive', forMs, 0, run.pauseMs)))
    await ask('audit')
    if (!run.weighed) return samples
    const bytesPerKey = (await bytesFreedByFlush(nodes)) / run.keys
    return samples.map((sample) => ({ ...sample, bytesPerKey }))
  })
