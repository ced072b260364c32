import { ALGORITHMS, FLEXIBLE, headgate, run } from './runs.js'

const PEERS = [FLEXIBLE, 'hitlimit', '@fastify/rate-limit', 'express-rate-limit']

function weighed(name, clients, goals, peers = []) {
  const work = { driver: 'footprint', by: ['ip'], limit: 100, ...clients }
  const against = peers.map((contender) => run(contender, work))
  return {
    name: `memory/${name}`,
    ours: headgate(work),
    against,
    measure: 'bytesPerKey',
    absolute: true,
    ...goals,
  }
}

const byAlgorithm = (name, clients, goals) =>
  ALGORITHMS.map((algorithm) =>
    weighed(
      `${name}-${algorithm}`,
      { ...clients, algorithm },
      algorithm !== 'sliding-log' && goals,
      algorithm === ALGORITHMS[0] ? PEERS : [],
    ),
  )

// Just under powers of two, so that Redis's tables are as full as they are with a million keys.
const quiet = { keys: 125_000 }
const busy = { keys: 2000, windowSeconds: 6, callsEach: 60 }

export const footprint = {
  title: 'Memory',
  repeatable: true,
  rows: [
    ...byAlgorithm('redis', quiet, { must: 150, aim: 113 }),
    weighed('redis-uuid', { ...quiet, by: ['user'], keyShape: 'uuid' }, { must: 150, aim: 113 }, [
      'hitlimit',
    ]),
    weighed('redis-full-window/limit-60', { ...busy, limit: 60 }, { must: 300 }),
    weighed('redis-full-window/limit-million', { ...busy, limit: 1e6 }, { must: 300 }),
    ...byAlgorithm('heap', { keys: 250_000, store: 'process' }, { must: 200, aim: 120 }),
  ],
}
