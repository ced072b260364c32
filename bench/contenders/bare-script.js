// The least that headgate's contract costs Redis for one request that comes alone: Redis's clock, a deadline, a receipt,
// a look for lockouts, and every count read before any is written. The limit and the window stand in the script, the
// window is a fixed one, and nothing is checked for damage or a reset. So it does less than any script of headgate's can.

/** The receipt's time to live tells the time, which is quicker than TIME. */
const RECEIPT_EXPIRY = 1e14

function scriptOf({ by, limit, windowSeconds }) {
  const windowMs = windowSeconds * 1000
  const each = (code, separator = '\n') => by.map((_, i) => code(i + 3)).join(separator)
  return `local call, pack, read, keys = redis.call, struct.pack, struct.unpack, KEYS
    local serial, deadline = read('<dd', ARGV[1])
    local values = call('MGET', keys[1], keys[2], ${each((n) => `keys[${n}]`, ', ')})
    local now = ${RECEIPT_EXPIRY} - call('PTTL', keys[2])
    if values[2] and read('<d', values[2]) == serial then return values[2] end
    if now > deadline or values[1] then return end
    ${each(
      (n) => `local endsAt${n}, used${n} = now + ${windowMs}, 0
      if values[${n}] then endsAt${n}, used${n} = read('I6I4', values[${n}]) end
      if used${n} >= ${limit} then return end`,
    )}
    ${each(
      (n) => `local value = pack('I6I4', endsAt${n}, used${n} + 1)
      if values[${n}] then call('SETRANGE', keys[${n}], '0', value) else call('SET', keys[${n}], value, 'PX', '${windowMs}') end`,
    )}
    local reply = pack('<dd${'I4I4'.repeat(by.length)}', serial, now, ${each((n) => `used${n} + 1, endsAt${n} - now`, ', ')})
    call('SETRANGE', keys[2], '0', reply)
    return reply`
}

export async function limiter(run, redis) {
  const sha = await redis.script('LOAD', scriptOf(run))
  await redis.set('hg:reply', Buffer.alloc(8), 'PXAT', RECEIPT_EXPIRY)
  let serial = 0

  function call(subject) {
    const keys = ['hg:locks', 'hg:reply', ...run.by.map((name) => `hg:${name}:${subject[name]}`)]
    const stamp = Buffer.from(Float64Array.of(++serial, Date.now() + 1000).buffer)
    return redis.evalshaBuffer(sha, keys.length, ...keys, stamp)
  }

  return {
    call,
    allowed: (reply) => reply !== null,
    // It cannot be read without counting.
    used: async (subject) => (await call(subject)).readUInt32LE(16) - 1,
  }
}
