import { bare, flat, flexible, headgate, peer, run, THREE_RULES } from './runs.js'

const plugins = { fastify: '@fastify/rate-limit', express: 'express-rate-limit' }

/** The scenarios of both frameworks. `goals` holds the bounds that differ, by scenario. */
function table(title, framework, goals, ownRows) {
  const one = { framework, by: ['ip'] }
  const three = { framework, by: THREE_RULES }
  const flood = { ...one, keys: 1, limit: 100 }
  const moderate = { framework, perSecond: 2000, leastSeconds: 3 }
  const none = bare({ framework })
  const peers = (work) => [...peer(plugins[framework], work), ...flexible(work)]

  const rows = [
    ...Object.entries({ 'one-rule': one, 'three-rules': three }).flatMap(([name, work]) => {
      const ours = headgate(work)
      return [
        { name: `${name}/peers`, ours, against: peers(work) },
        { name: `${name}/bare`, ours, against: none },
        {
          name: `${name}/cpu`,
          ours,
          against: peers(work),
          over: none,
          measure: 'cpuUs',
          must: 0.5,
          aim: 0.25,
        },
      ]
    }),
    {
      name: 'one-rule/headers-alone',
      ours: headgate(one),
      against: run('headers alone', { framework, store: 'process' }),
    },
    { name: 'flood/bare', ours: headgate(flood), against: none, must: 0.9, aim: 1 },
    // The one peer that can answer a flood without Redis.
    {
      name: 'flood/peers',
      ours: headgate(flood),
      against: run('rate-limiter-flexible', { ...flood, tuned: true }),
    },
    {
      name: 'moderate-load',
      ours: headgate({ ...one, ...moderate }),
      over: bare(moderate),
      measure: 'p99Ms',
      must: 1,
    },
    ...ownRows({ one, three, flood }),
  ]
  return {
    title,
    rows: rows.map((row) => ({ ...row, ...goals[row.name], name: `${framework}/${row.name}` })),
  }
}

export const fastify = table(
  'Fastify',
  'fastify',
  {
    'one-rule/peers': { must: 1.25 },
    'one-rule/bare': { aim: 0.95 },
    'three-rules/peers': { must: 2 },
    'three-rules/bare': { aim: 0.9 },
  },
  ({ one, three, flood }) => [
    // "About one a second": a remembered denial lasts a second, and rejections are reported every three.
    {
      name: 'flood/commands',
      ours: headgate({ ...flood, leastSeconds: 3 }),
      measure: 'scriptsPerSecond',
      must: 2,
    },
    flat('ipv6', one, { keyShape: 'ipv6' }),
    flat('async-identify', three, { asyncIdentify: true }),
    flat('two-stages', three, { twoStages: true }),
  ],
)

const nearBare = { must: 0.9, aim: 0.97 }

export const express = table(
  'Express',
  'express',
  { 'one-rule/bare': nearBare, 'three-rules/bare': nearBare },
  ({ one }) => {
    const app = { framework: 'express', routes: 500 }
    // With a policy of `routes`, so that the limiter has to work out each request's endpoint.
    const ours = headgate({ ...one, ...app, policy: ['routes'] })
    return [{ name: '500-routes', ours, against: bare(app), ...nearBare }]
  },
)
