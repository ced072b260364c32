import { pathToFileURL } from 'node:url'
import { readers } from '../workload/clients.js'
import { policyOf } from '../workload/policy.js'
import { LOCKOUT_SECONDS, RESERVED_COST, SETTLED_COST } from '../workload/run.js'

const load = ({ build }, entry) => import(pathToFileURL(`${build}/esm/${entry}.js`))

const optionsOf = (run, redis = false) => ({
  redis,
  ...policyOf(run),
  ...(!redis && run.keys > 500_000 && { maxKeys: run.keys }),
})

function failOnOutage(limiter) {
  limiter.on('degraded', (error) => {
    console.error('headgate degraded:', error)
    process.exit(1)
  })
}

/** Metrics that are collected, and `top` that is read, once a second each. */
async function monitor(run, limiter) {
  const { MeterProvider, MetricReader } = await import('@opentelemetry/sdk-metrics')
  const { instrument } = await load(run, 'metrics')
  const reader = new (class extends MetricReader {})()
  instrument(limiter, { meter: new MeterProvider({ readers: [reader] }).getMeter('bench') })
  setInterval(async () => {
    const [{ resourceMetrics }] = await Promise.all([reader.collect(), limiter.top()])
    if (resourceMetrics.scopeMetrics.length === 0) throw new Error('No metrics were recorded.')
  }, 1000)
}

const settling = (limiter, options, actualCost) => async (subject) => {
  const decision = await limiter.consume(subject, options)
  await limiter.settle(decision, actualCost)
  return decision
}

const jobs = {
  consume: (limiter) => (subject) => limiter.consume(subject),
  lockout: (limiter) => jobs.consume(limiter),
  block: (limiter) => (subject) => limiter.block(subject, `${LOCKOUT_SECONDS}s`),
  settle: (limiter) => settling(limiter, { cost: RESERVED_COST }, SETTLED_COST),
  concurrency: (limiter) => settling(limiter, undefined, 1),
  acquire: (limiter) => (subject) => limiter.acquire(subject),
}

export async function limiter(run, redis) {
  const { createLimiter } = await load(run, 'index')
  const limiter = createLimiter(optionsOf(run, redis))
  failOnOutage(limiter)
  if (run.monitored) await monitor(run, limiter)
  return {
    call: jobs[run.job](limiter),
    // `block` resolves with no `allowed`.
    allowed({ allowed = true, degraded }) {
      if (degraded) throw new Error('A decision was degraded.')
      return allowed
    },
    close: () => limiter.close(),
    async used(subject) {
      const { limit, remaining } = await limiter.peek(subject)
      return limit - remaining
    },
  }
}

function httpOptionsOf(run, redis) {
  const reader = (name) => (run.asyncIdentify ? async (request) => readers[name](request) : readers[name])
  const identify = Object.fromEntries(
    run.by.filter((name) => name !== 'ip').map((name) => [name, reader(name)]),
  )
  return { ...optionsOf(run, redis), identify }
}

export async function fastify(app, run, redis) {
  const { rateLimit } = await load(run, 'fastify')
  await app.register(rateLimit, { ...httpOptionsOf(run, redis), hook: run.hook })
  failOnOutage(app.limiter)
}

async function middlewareOf(run, redis, more) {
  const { rateLimit } = await load(run, run.framework)
  const middleware = rateLimit({ ...httpOptionsOf(run, redis), ...more })
  failOnOutage(middleware.limiter)
  return middleware
}

export const express = async (app, run, redis) => app.use(await middlewareOf(run, redis))

export const koa = async (app, run, redis) => app.use(await middlewareOf(run, redis, { trustProxy: 1 }))

export async function hono(app, run, redis) {
  app.use(await middlewareOf(run, redis, { trustProxy: 1, headers: 'ietf-draft-6' }))
}

export async function nest({ imports, providers }, run, redis) {
  const { RateLimitModule, RateLimitService } = await load(run, 'nest')
  imports.push(RateLimitModule.forRoot(httpOptionsOf(run, redis)))
  providers.push({ provide: 'outages', inject: [RateLimitService], useFactory: failOnOutage })
}

export async function node(handler, run, redis) {
  const limit = await middlewareOf(run, redis, { trustProxy: 1 })
  return (request, response) =>
    limit(request, response, (error) => (error ? response.writeHead(500).end() : handler(request, response)))
}

export async function fetch(handler, run, redis) {
  const identify = { ip: (request) => request.headers.get('x-forwarded-for') }
  return (await middlewareOf(run, redis, { identify }))(handler)
}
