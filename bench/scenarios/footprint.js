import { ALGORITHMS, headgate, run } from './runs.js'

const PEERS = ['rate-limiter-flexible', '@fastify/rate-limit', 'express-rate-limit']

function rows(name, clients, goals) {
  const work = { driver: 'footprint', by: ['ip'], limit: 100, ...clients }
  const weighed = (algorithm) => ({ ours: headgate({ ...work, algorithm }), measure: 'bytesPerKey' })
  const peers = PEERS.map((contender) => run(contender, work))
  return [
    ...ALGORITHMS.map((algorithm) => ({
      name: `memory/${name}-${algorithm}`,
      ...weighed(algorithm),
      ...(algorithm !== 'sliding-log' && goals),
    })),
    { name: `memory/${name}-peers`, ...weighed(ALGORITHMS[0]), against: peers },
  ]
}

export const footprint = {
  title: 'Memory',
  repeatable: true,
  rows: [
    ...rows('redis', { keys: 1e6 }, { must: 150, aim: 113 }),
    ...rows('heap', { keys: 250_000, store: 'process' }, { must: 200, aim: 120 }),
  ],
}
