import { messageOf } from '../base/errors.js'
import type { Log } from '../base/log.js'
import { requireSynchronous } from '../base/synchronous.js'

/** `instances` is asked during outages, when whatever it depends on may be failing too. Then its last answer stands. */
export function instancesOf(instances: number | (() => number), log: Log): () => number {
  if (typeof instances === 'number') return () => instances
  let last = 1
  return () => {
    try {
      const count = requireSynchronous(instances(), 'the function')
      if (!Number.isFinite(count) || count < 0) throw new TypeError(`it returned ${count}`)
      last = Math.max(1, count)
    } catch (error) {
      log.warnOnce(
        'instances',
        `\`instances\` gave no number of processes, so ${last} stands: ${messageOf(error)}`,
      )
    }
    return last
  }
}
