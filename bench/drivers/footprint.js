import { setTimeout as sleep } from 'node:timers/promises'
import { usedMemory } from '../harness/redis-meter.js'
import { withChild } from '../harness/with-child.js'

// Lets Redis finish growing its tables.
const SETTLE_MS = 1000

/** Weighs what one request from each of many clients leaves behind, in Redis or on the heap. */
export const footprint = (run, context) =>
  withChild('calls', run, context, async (ask, nodes) => {
    const inRedis = nodes.length > 0
    const weigh = () => (inRedis ? usedMemory(nodes) : ask('heapBytes'))
    const before = await weigh()
    await ask('drive', 0, run.keys)
    if (inRedis) await sleep(SETTLE_MS)
    const after = await weigh()
    await ask('audit')
    return { bytesPerKey: (after - before) / run.keys }
  })
