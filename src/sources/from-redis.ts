import { invalid, messageOf } from '../base/errors.js'
import { explain } from '../stores/redis/causes.js'
import { policyKey } from '../stores/redis/keys.js'
import { requireSize } from './document.js'
import { withPublished } from './format-1-policy.js'
import { type Published, readPublished, restorePublished } from './published.js'
import type { PolicySource } from './source.js'

const POLL_MS = 500
/** The first requests wait no longer than this for the policy. */
const FIRST_READ_MS = 1000

/**
 * The policy that `publishPolicy` or `headgate policy push` stored in the limiter's Redis, followed as it
 * changes. Until one has been read, inline rules serve if there are any, and else `onStoreError` applies.
 * @example rateLimit({ redis, identify, policy: fromRedis() })
 */
export function fromRedis(): PolicySource {
  return {
    kind: 'redis',
    watch({ connection, prefix, apply, log }) {
      if (!connection) throw invalid('redis', undefined, '`policy: fromRedis()` reads from it, so set it too')
      let known = ''
      let inForce: Published | undefined
      let complained = false
      let stopped = false
      let timer: NodeJS.Timeout | undefined

      const complain = (message: string) => {
        if (!complained) log.warn(message)
        complained = true
      }

      const take = (published: Published | undefined) => {
        if (!published) {
          complain(
            `no policy is published at ${policyKey(prefix)}: use publishPolicy or \`headgate policy push\``,
          )
          return
        }
        complained = false
        if (published.document === undefined) {
          if (inForce?.digest === published.digest) inForce = { ...inForce, version: published.version }
          return
        }
        known = published.digest
        try {
          requireSize(Buffer.byteLength(published.document))
          withPublished(published.document, apply, (error) =>
            log.warn(
              `an endpoint in version ${published.version} of the policy matches nothing: ${messageOf(error)}`,
            ),
          )
          inForce = published
          log.info(`version ${published.version} of the policy is in force`)
        } catch (error) {
          log.warn(`ignoring version ${published.version} of the policy in Redis: ${messageOf(error)}`)
        }
      }

      /** Redis has restarted empty, say. Without the policy, a process that starts now would limit nothing. */
      const restore = async (lost: Published) => {
        try {
          if (!(await restorePublished(connection, prefix, lost))) return false
          known = lost.digest
          log.warn(`Redis had lost the policy, so this process put version ${lost.version} back`)
          return true
        } catch (error) {
          complain(`cannot put the policy back at ${policyKey(prefix)}: ${explain(error)}`)
          return false
        }
      }

      const poll = async () => {
        try {
          const published = await readPublished(connection, prefix, known, true)
          const isOlder = published?.document !== undefined && published.version < (inForce?.version ?? 0)
          const restored = !stopped && inForce && (!published || isOlder) && (await restore(inForce))
          if (!stopped && !restored && (published || !inForce)) take(published)
        } catch (error) {
          // Once a policy is in force, an outage is the store's to report.
          if (!stopped && !known) complain(`cannot read the policy from Redis yet: ${explain(error)}`)
        }
        if (!stopped) timer = setTimeout(poll, POLL_MS).unref()
      }

      return {
        firstRead: new Promise((resolve) => {
          const tooLong = setTimeout(() => setImmediate(resolve), FIRST_READ_MS)
          void poll().then(() => {
            clearTimeout(tooLong)
            resolve()
          })
        }),
        stop() {
          stopped = true
          clearTimeout(timer)
        },
      }
    },
  }
}
