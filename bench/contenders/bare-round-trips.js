// The least that a limiter can do on Fastify if it counts the address before authentication and the user after it:
// two batched round trips, each a plain INCR for every key. It has no decision, receipt, timeout or escaping.
import { readers } from '../workload/clients.js'
import { quotaHeaders } from './by-hand.js'

/** Half of the connections, which was the fastest size. */
const BATCH = 32
const SCRIPT = "local r = {} for i, key in ipairs(KEYS) do r[i] = redis.call('INCR', key) end return r"

export async function fastify(app, { by, limit }, redis) {
  const sha = await redis.script('LOAD', SCRIPT)
  let keys = []
  let waiting = []

  function flush() {
    const batch = waiting
    if (batch.length === 0) return
    redis.evalsha(sha, keys.length, keys).then((counts) => {
      for (const { at, reply, done } of batch) {
        if (reply) quotaHeaders(reply, 'header', limit, limit - counts[at], 1000)
        done()
      }
    })
    keys = []
    waiting = []
  }

  const hook = (attributes, sendsHeaders) => (request, reply, done) => {
    if (waiting.push({ at: keys.length, reply: sendsHeaders && reply, done }) === 1) setImmediate(flush)
    for (const attribute of attributes) keys.push(`${attribute}:${readers[attribute](request)}`)
    if (waiting.length === BATCH) flush()
  }
  app.addHook('onRequest', hook(by.slice(0, 1), true))
  if (by.length > 1) app.addHook('preHandler', hook(by.slice(1), false))
}
