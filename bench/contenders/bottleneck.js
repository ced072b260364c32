import Bottleneck from 'bottleneck'

const nothing = async () => true

/** A limiter for each key, all on one connection. */
export function limiter({ job, algorithm, limit, windowSeconds }, redis) {
  const rate =
    algorithm === 'leaky-bucket' ? { minTime: (windowSeconds * 1000) / limit } : { reservoir: limit }
  const group = new Bottleneck.Group({
    connection: new Bottleneck.IORedisConnection({ client: redis }),
    ...(job === 'concurrency' ? { maxConcurrent: limit } : rate),
  })
  return {
    call: (key) => group.key(key).schedule(nothing),
    allowed: (ran) => ran,
    async used(key) {
      const limiter = group.key(key)
      return 'reservoir' in rate && job === 'acquire'
        ? limit - (await limiter.currentReservoir())
        : limiter.running()
    },
  }
}
