import { bare, flat, IN_PROCESS } from './runs.js'

const large = { policy: ['overrides', 'ranges', 'routes'] }
const app = { routes: 500, framework: 'fastify' }
const direct = { routes: 500, attributes: ['ip', 'user', 'endpoint'] }

export const policy = {
  title: '10,000 overrides, 1,000 address ranges and 500 routes, against none',
  rows: [
    flat('policy/redis', direct, large),
    { ...flat('policy/redis/per-second', direct, large), measure: 'perSecond', must: 0.84 },
    flat('policy/process', { ...direct, ...IN_PROCESS }, large),
    { ...flat('policy/fastify', app, large), over: bare(app) },
  ],
}
