import { setTimeout as sleep } from 'node:timers/promises'
import { bytesFreedByFlush } from '../harness/redis-meter.js'
import { withChild } from '../harness/with-child.js'

// Lets Redis finish growing its tables.
const SETTLE_MS = 500

/** Each client calls `callsEach` times, evenly over a window, or else once. */
async function fill(ask, { keys, callsEach = 1, windowSeconds }) {
  const startedAt = performance.now()
  for (let round = 0; round < callsEach; round++) {
    await sleep(Math.max(0, startedAt + (round * windowSeconds * 1000) / callsEach - performance.now()))
    await ask('drive', 0, (round + 1) * keys)
  }
}

/** Weighs what each of many clients leaves behind, in Redis or on the heap. */
export const footprint = (run, context) =>
  withChild('calls', run, context, async (ask, nodes) => {
    const isInRedis = nodes.length > 0
    const weighHeap = () => (isInRedis ? 0 : ask('heapBytes'))
    const heapBefore = await weighHeap()
    await fill(ask, run)
    const heapGrowth = (await weighHeap()) - heapBefore
    await ask('audit')
    if (!isInRedis) return { bytesPerKey: heapGrowth / run.keys }
    await sleep(SETTLE_MS)
    return { bytesPerKey: (await bytesFreedByFlush(nodes)) / run.keys }
  })
