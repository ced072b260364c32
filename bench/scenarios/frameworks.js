import { addedCpu, FLEXIBLE, headgate, peers } from './runs.js'

/** `peer` is the framework's usual limiter, with a "+" if it is faster with autopipelining. */
function oneRule(framework, peer) {
  const work = { framework, by: ['ip'] }
  const against = peers([peer.replace('+', '')], work, [peer])
  return { name: `${framework}/one-rule`, ours: headgate(work), against, must: 1 }
}

function withCpu(framework, peer) {
  const row = oneRule(framework, peer)
  const { name, ours, against } = row
  return [row, { name: `${name}/cpu`, ours, against, ...addedCpu(framework), aim: 0.5 }]
}

/** hitlimit is not the usual limiter of any framework, but it may be the fastest. */
const againstHitlimit = (framework) => ({ ...oneRule(framework, 'hitlimit+'), name: `${framework}/hitlimit` })

export const frameworks = {
  title: 'Other frameworks',
  rows: [
    ...withCpu('nest', '@nestjs/throttler+'),
    ...withCpu('hono', 'hono-rate-limiter+'),
    ...withCpu('koa', 'koa-ratelimit+'),
    oneRule('node', `${FLEXIBLE}+`),
    oneRule('fetch', `${FLEXIBLE}+`),
    ...['nest', 'hono', 'node'].map(againstHitlimit),
  ],
}
