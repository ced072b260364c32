import { addedCpu, bare, FLEXIBLE, flat, headgate, peers, run, THREE_RULES } from './runs.js'

const plugins = { fastify: '@fastify/rate-limit', express: 'express-rate-limit' }

const versus = (work, ...fastest) => ({
  ours: headgate(work),
  against: peers([plugins[work.framework], 'hitlimit', FLEXIBLE], work, fastest),
})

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
  const oneHook = headgate({ ...three, hook: 'preHandler' })
  return [
    { name: 'one-rule', ...oneRule, must: 1.25 },
    { name: 'one-rule/cpu', ...oneRule, ...addedCpu(framework), must: 0.5, aim: 0.25 },
    { name: 'one-rule/bare', ours: oneRule.ours, against: bare({ framework }), aim: 0.95 },
    { name: 'one-rule/headers-alone', ours: oneRule.ours, against: headersAlone({ framework }) },
    { name: 'three-rules', ...threeRules, must: 2, aim: 2.5 },
    { name: 'three-rules/bare', ours: threeRules.ours, against: bare({ framework }), aim: 0.9 },
    { name: 'three-rules/floor', ...threeRules, ours: run('bare round trips', three) },
    {
      name: 'three-rules/floor/counting',
      ...threeRules,
      ours: run('bare round trips', { ...three, tuned: true }),
    },
    { name: 'three-rules/one-hook', ...threeRules, ours: oneHook, aim: 2 },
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
    { ...flat('two-stages', three), against: oneHook },
  ]
})

export const express = table('Express', 'express', (one, three) => {
  const { framework } = one
  const oneRule = versus(one, 'hitlimit+')
  const threeRules = versus(three, 'hitlimit+')
  const large = { framework, routes: 500 }
  // With a policy of `routes`, so that the limiter has to work out each request's endpoint.
  const manyRoutes = headgate({ ...one, ...large, policy: ['routes'] })
  const nearBare = { must: 0.9, aim: 0.97 }
  return [
    { name: 'one-rule', ...oneRule },
    { name: 'one-rule/bare', ours: oneRule.ours, against: bare({ framework }), ...nearBare },
    { name: 'one-rule/headers-alone', ours: oneRule.ours, against: headersAlone({ framework }), must: 0.96 },
    { name: 'one-rule/floor', ours: run('bare round trips', one), against: headersAlone({ framework }) },
    { name: 'one-rule/cpu', ...oneRule, ...addedCpu(framework), must: 0.5, aim: 0.25 },
    { name: 'three-rules', ...threeRules },
    { name: 'three-rules/bare', ours: threeRules.ours, against: bare({ framework }), ...nearBare },
    { name: 'three-rules/cpu', ...threeRules, ...addedCpu(framework), must: 0.5, aim: 0.25 },
    ...floodAndModerateLoad(one),
    { name: '500-routes', ours: manyRoutes, against: headersAlone(large), aim: 0.96 },
    { name: '500-routes/bare', ours: manyRoutes, against: bare(large), ...nearBare },
  ]
})
