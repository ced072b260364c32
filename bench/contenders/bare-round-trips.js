// The least that headgate's contract costs on Fastify, if the address is counted before authentication and the user
// after it: two batched round trips that read every key before they write any, and a decision on the request.
// It has no policy, window, receipt, timeout or escaping, and denies nobody.
import { Command } from 'ioredis'
import { readers } from '../workload/clients.js'
import { quotaHeaders } from './by-hand.js'

/** Half of the connections, which was the fastest size. */
const BATCH = 32
const SCRIPT = `local call, values = redis.call, redis.call('MGET', unpack(KEYS))
for i = 1, #KEYS do
  values[i] = (values[i] and struct.unpack('I4', values[i]) or 0) + 1
  call('SETRANGE', KEYS[i], '0', struct.pack('I4', values[i]))
end
return values`

function decisionOf(subject, rules) {
  const [{ rule, limit, remaining, resetMs }] = rules
  return { allowed: true, subject, rule, limit, remaining, resetMs, delayMs: 0, degraded: false, rules }
}

export async function fastify(app, { by, limit }, redis) {
  const sha = await redis.script('LOAD', SCRIPT)
  let keys = []
  let waiting = []

  function flush() {
    const batch = waiting
    if (batch.length === 0) return
    // As headgate does, to spare ioredis the flattening.
    const args = Object.assign([sha, String(keys.length), ...keys], { flat: () => args })
    redis.sendCommand(new Command('evalsha', args)).then((counts) => {
      for (const { at, to, resolve } of batch) resolve(counts.slice(at, to))
    })
    keys = []
    waiting = []
  }

  // Only a promise continues in the async context of its own request.
  const count = (subject, attributes) =>
    new Promise((resolve) => {
      const at = keys.length
      for (const attribute of attributes) keys.push(`${attribute}:${subject[attribute]}`)
      if (waiting.push({ at, to: keys.length, resolve }) === 1) setImmediate(flush)
      if (waiting.length === BATCH) flush()
    })

  const hook = (attributes) => (request, reply, done) => {
    const { subject = {}, rules = [] } = request.rateLimit ?? {}
    for (const attribute of attributes) subject[attribute] = readers[attribute](request)
    count(subject, attributes).then((counts) => {
      for (const [i, used] of counts.entries())
        rules.push({
          rule: attributes[i],
          allowed: true,
          used,
          limit,
          remaining: limit - used,
          resetMs: 1000,
        })
      request.rateLimit = decisionOf(subject, rules)
      // The next hook may refuse the request, so each stage sets them.
      quotaHeaders(reply, 'header', limit, request.rateLimit.remaining, 1000)
      done()
    })
  }
  app.decorateRequest('rateLimit', undefined)
  app.addHook('onRequest', hook(by.slice(0, 1)))
  if (by.length > 1) app.addHook('preHandler', hook(by.slice(1)))
}
