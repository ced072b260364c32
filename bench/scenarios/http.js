import { bare, FLEXIBLE, flat, headgate, peers, run, THREE_RULES } from './runs.js'

const plugins = { fastify: '@fastify/rate-limit', express: 'express-rate-limit' }

const versus = (work, ...fastest) => ({
  ours: headgate(work),
  against: peers([plugins[work.framework], 'hitlimit', FLEXIBLE], work, fastest),
})

const addedCpu = (framework) => ({ over: bare({ framework }), measure: 'cpuUs' })

const headersAlone = (work) => run('headers alone', { ...work, store: 'process' })

const floodOn = (one) => ({ ...one, keys: 1, limit: 100 })

function floodAndModerateLoad(one) {
  const { framework } = one
  const flood = floodOn(one)
  const moderate = { framework, perSecond: 2000, leastSeconds: 3 }
  return [
    // The one peer that can answer a flood without Redis.
    { name: 'flood', ours: headgate(flood), against: run(FLEXIBLE, { ...flood, tuned: true }), aim: 1 },
    { name: 'flood/bare', ours: headgate(flood), against: bare({ framework }), must: 0.9, aim: 1 },
    {
      name: 'moderate-load',
      ours: headgate({ ...one, ...moderate }),
      over: bare(moderate),
      measure: 'p99Ms',
      absolute: true,
      must: 1,
    },
  ]
}

const table = (title, framework, rowsOf) => ({
  title,
  rows: rowsOf({ framework, by: ['ip'] }, { framework, by: THREE_RULES }).map((row) => ({
    ...row,
    name: `${framework}/${row.name}`,
  })),
})

export const fastify = table('Fastify', 'fastify', (one, three) => {
  const { framework } = one
  const oneRule = versus(one, '@fastify/rate-limit+', 'hitlimit+')
  const threeRules = versus(three, 'hitlimit+')
  return [
    { name: 'one-rule', ...oneRule, must: 1.25 },
    { name: 'one-rule/cpu', ...oneRule, ...addedCpu(framework), must: 0.5, aim: 0.25 },
    { name: 'one-rule/bare', ours: oneRule.ours, against: bare({ framework }) },
    { name: 'one-rule/headers-alone', ours: oneRule.ours, against: headersAlone({ framework }) },
    { name: 'three-rules', ...threeRules, must: 2, aim: 2.5 },
    { name: 'three-rules/floor', ...threeRules, ours: run('bare round trips', three) },
    { name: 'three-rules/one-hook', ...threeRules, ours: headgate({ ...three, hook: 'preHandler' }), aim: 2 },
    { name: 'three-rules/cpu', ...threeRules, ...addedCpu(framework), must: 0.5, aim: 0.25 },
    ...floodAndModerateLoad(one),
    // A remembered denial lasts a second, and rejections are reported every three.
    {
      name: 'flood/commands',
      ours: headgate({ ...floodOn(one), leastSeconds: 3 }),
      measure: 'scriptsPerSecond',
      absolute: true,
      must: 2,
    },
    flat('ipv6', one, { keyShape: 'ipv6' }),
    flat('async-identify', three, { asyncIdentify: true }),
  ]
})

export const express = table('Express', 'express', (one, three) => {
  const { framework } = one
  const oneRule = versus(one, 'hitlimit+')
  const large = { framework, routes: 500 }
  return [
    { name: 'one-rule', ...oneRule },
    { name: 'one-rule/headers-alone', ours: oneRule.ours, against: headersAlone({ framework }), must: 0.96 },
    { name: 'one-rule/cpu', ...oneRule, ...addedCpu(framework) },
    { name: 'three-rules', ...versus(three, 'hitlimit+') },
    ...floodAndModerateLoad(one),
    {
      name: '500-routes',
      // With a policy of `routes`, so that the limiter has to work out each request's endpoint.
      ours: headgate({ ...one, ...large, policy: ['routes'] }),
      against: headersAlone(large),
      aim: 0.96,
    },
  ]
})
