import { RateLimiterMemory, RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible'
import { readers } from '../workload/clients.js'
import { LOCKOUT_SECONDS, RESERVED_COST, SETTLED_COST } from '../workload/run.js'
import { quotaHeaders, tooManyRequests } from './by-hand.js'

/** `tuned`: in process, no key prefix to prepend; on Redis, denials are remembered in process. */
function create({ by, job, limit, windowSeconds, store, tuned }, redis, attribute) {
  const options = {
    points: limit,
    duration: windowSeconds,
    ...(by.length > 1 && { keyPrefix: attribute }),
    ...(job === 'lockout' && { blockDuration: LOCKOUT_SECONDS }),
  }
  if (!redis) return new RateLimiterMemory({ ...options, ...(tuned && { keyPrefix: '' }) })
  return new RateLimiterRedis({
    ...options,
    storeClient: redis,
    useRedisPackage: store === 'node-redis',
    ...(tuned && { inMemoryBlockOnConsumed: limit }),
  })
}

const createAll = (run, redis) => run.by.map((attribute) => create(run, redis, attribute))

const isDenial = (error) => error instanceof RateLimiterRes

const jobs = {
  consume: (limiter) => (key) => limiter.consume(key),
  lockout: (limiter) => jobs.consume(limiter),
  block: (limiter) => (key) => limiter.block(key, LOCKOUT_SECONDS),
  settle: (limiter) => async (key) => {
    await limiter.consume(key, RESERVED_COST)
    await limiter.reward(key, RESERVED_COST - SETTLED_COST)
  },
}

export function limiter(run, redis) {
  const limiters = createAll(run, redis)
  const inParallel = (subject) =>
    Promise.all(limiters.map((each, index) => each.consume(subject[run.by[index]])))
  return {
    call: run.attributes ? inParallel : jobs[run.job](limiters[0]),
    allowed: () => true,
    isDenial,
    async used(subject) {
      const { consumedPoints } = await limiters[0].get(run.attributes ? subject[run.by[0]] : subject)
      return Math.min(consumedPoints, run.limit)
    },
  }
}

/** It ships no middleware, so this is the least that sends the same response. */
function guard(run, redis, setHeader) {
  const limiters = createAll(run, redis)
  const keyReaders = run.by.map((attribute) => readers[attribute])
  const consumeOne = (request) => limiters[0].consume(keyReaders[0](request))
  const consumeAll = (request) => Promise.all(limiters.map((each, i) => each.consume(keyReaders[i](request))))
  const consume = limiters.length === 1 ? consumeOne : consumeAll

  return (request, response, next) => {
    const describeQuota = ({ remainingPoints, msBeforeNext }) =>
      quotaHeaders(response, setHeader, run.limit, remainingPoints, msBeforeNext)
    consume(request).then(
      (result) => {
        describeQuota(limiters.length === 1 ? result : result[0])
        next()
      },
      (error) => {
        if (!isDenial(error)) return next(error)
        describeQuota(error)
        tooManyRequests(response, setHeader, error.msBeforeNext)
      },
    )
  }
}

export const fastify = (app, run, redis) => void app.addHook('onRequest', guard(run, redis, 'header'))

export const express = (app, run, redis) => void app.use(guard(run, redis, 'setHeader'))

/** No run of `node` or `fetch` reaches its limit, so their refusals are bare. */
export function node(handler, run, redis) {
  const [limiter] = createAll(run, redis)
  return (request, response) =>
    limiter.consume(request.headers['x-forwarded-for']).then(
      ({ remainingPoints, msBeforeNext }) => {
        quotaHeaders(response, 'setHeader', run.limit, remainingPoints, msBeforeNext)
        handler(request, response)
      },
      () => response.writeHead(429).end(),
    )
}

export function fetch(handler, run, redis) {
  const [limiter] = createAll(run, redis)
  return (request) =>
    limiter.consume(request.headers.get('x-forwarded-for')).then(
      ({ remainingPoints, msBeforeNext }) => {
        const response = handler(request)
        quotaHeaders(response.headers, 'set', run.limit, remainingPoints, msBeforeNext)
        return response
      },
      () => new Response(null, { status: 429 }),
    )
}
