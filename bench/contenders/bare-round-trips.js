// The least that headgate's contract costs on Fastify, where the address is counted before authentication and the user
// after it: two batched round trips that read every key before they write any, and a decision on the request.
// It has no policy or timeout, and denies nobody. When `tuned`, it only counts, and so is no limiter at all.
import { Command } from 'ioredis'
import { readers } from '../workload/clients.js'
import { quotaHeaders } from './by-hand.js'

/** Half of the connections, which was the fastest size from 16 to 64. */
const BATCH = 32

const SPECIAL = /[#%|~\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/u
const escaped = (value) => (SPECIAL.test(value) ? encodeURIComponent(value) : value)

const counting = {
  script: () => `local call, values = redis.call, redis.call('MGET', unpack(KEYS))
    for i = 1, #KEYS do
      values[i] = (values[i] and struct.unpack('I4', values[i]) or 0) + 1
      call('SETRANGE', KEYS[i], '0', struct.pack('I4', values[i]))
    end
    return values`,
  keyOf: (attribute, value) => `${attribute}:${value}`,
  resultOf: (rule, limit, reply, index) => new Result(rule, limit, reply[index], 1000),
}

/** Escaped keys, a window that ends by Redis's clock, and a receipt. A fixed window is cheaper than our default. */
const windowed = {
  script: (windowMs) => `local call, pack, read, keys = redis.call, struct.pack, struct.unpack, KEYS
    local time, values = call('TIME'), call('MGET', unpack(keys))
    local now = time[1] * 1000 + math.floor(time[2] / 1000)
    for i = 1, #keys do
      local endsAt, used = now + ${windowMs}, 0
      if values[i] then
        endsAt, used = read('I6I4', values[i])
        call('SETRANGE', keys[i], '0', pack('I6I4', endsAt, used + 1))
      else
        call('SET', keys[i], pack('I6I4', endsAt, 1), 'PX', '${windowMs}')
      end
      values[i] = pack('I4I4', used + 1, endsAt - now)
    end
    local reply = table.concat(values)
    call('SETRANGE', 'receipt', '0', reply)
    return reply`,
  keyOf: (attribute, value) => `hg:${attribute}:${escaped(value)}`,
  resultOf: (rule, limit, reply, index) =>
    new Result(rule, limit, reply.readUInt32LE(8 * index), reply.readUInt32LE(8 * index + 4)),
}

// Classes, as in headgate: after a burst V8 takes a literal's objects for long-lived, which would slow the floor.
class Result {
  constructor(rule, limit, used, resetMs) {
    this.rule = rule
    this.allowed = true
    this.used = used
    this.limit = limit
    this.remaining = limit - used
    this.resetMs = resetMs
  }
}

class Decision {
  constructor(subject, rules) {
    const [{ rule, limit, remaining, resetMs }] = rules
    this.allowed = true
    this.subject = subject
    this.rule = rule
    this.limit = limit
    this.remaining = remaining
    this.resetMs = resetMs
    this.delayMs = 0
    this.degraded = false
    this.rules = rules
  }
}

/** Gives a function that makes the hook for some attributes. `setHeader` names the framework's cheapest method. */
async function hookMaker({ limit, windowSeconds, tuned }, redis, setHeader) {
  const { script, keyOf, resultOf } = tuned ? counting : windowed
  const sha = await redis.script('LOAD', script(windowSeconds * 1000))
  let keys = []
  let waiting = []

  function flush() {
    const batch = waiting
    if (batch.length === 0) return
    // As headgate does, to spare ioredis the flattening.
    const args = Object.assign([sha, String(keys.length), ...keys], { flat: () => args })
    redis.sendCommand(new Command('evalsha', args)).then((answer) => {
      while (batch.length > 0) batch.pop()(answer)
    })
    keys = []
    waiting = []
  }

  return (attributes) => (request, reply, done) => {
    const earlier = request.rateLimit
    const subject = earlier?.subject ?? {}
    const at = keys.length
    for (const attribute of attributes) {
      subject[attribute] = readers[attribute](request)
      keys.push(keyOf(attribute, subject[attribute]))
    }
    // Only a promise continues in the async context of its own request.
    new Promise((resolve) => waiting.push(resolve)).then((answer) => {
      const rules = attributes.map((rule, i) => resultOf(rule, limit, answer, at + i))
      request.rateLimit = new Decision(subject, earlier ? earlier.rules.concat(rules) : rules)
      // The next hook may refuse the request, so each stage sets them.
      quotaHeaders(reply, setHeader, limit, request.rateLimit.remaining, request.rateLimit.resetMs)
      done()
    })
    if (waiting.length === 1) setImmediate(flush)
    if (waiting.length === BATCH) flush()
  }
}

export async function fastify(app, run, redis) {
  const hook = await hookMaker(run, redis, 'header')
  const { by } = run
  app.decorateRequest('rateLimit', undefined)
  app.addHook('onRequest', hook(by.slice(0, 1)))
  if (by.length > 1) app.addHook('preHandler', hook(by.slice(1)))
}

export async function express(app, run, redis) {
  app.use((await hookMaker(run, redis, 'setHeader'))(run.by))
}
