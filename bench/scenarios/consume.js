import { ALGORITHMS, flexible, headgate, IN_PROCESS, run, THREE_RULES } from './runs.js'

const versus = (name, work, goals) => ({ name, ours: headgate(work), against: flexible(work), ...goals })

const hotKey = { keys: 1, limit: 1e12 }
const leased = headgate({ ...hotKey, scope: 'leased' })

export const consume = {
  title: '`consume`',
  rows: [
    ...ALGORITHMS.map((algorithm) => ({
      name: `redis/${algorithm}`,
      ours: headgate({ algorithm }),
      against: flexible(),
      ...(algorithm === 'sliding-log' ? { must: 1.5, aim: 2.5 } : { must: 3, aim: 5 }),
    })),
    versus('redis/three-rules', { by: THREE_RULES, attributes: THREE_RULES }, { must: 3, aim: 5 }),
    versus('redis/one-at-a-time', { inFlight: 1 }, { must: 0.9, aim: 1.1 }),
    versus('redis/1ms-away', { store: 'delayed' }),
    versus('redis/1ms-away/one-at-a-time', { store: 'delayed', inFlight: 1 }),
    versus('redis/cluster', { store: 'cluster' }, { must: 2 }),
    {
      name: 'redis/node-redis',
      ours: headgate({ store: 'node-redis' }),
      against: run('rate-limiter-flexible', { store: 'node-redis' }),
    },
    { name: 'redis/leased-hot-key', ours: leased, against: flexible(hotKey), must: 10 },
    { name: 'redis/leased-hot-key/commands', ours: leased, measure: 'scriptsPer100', must: 1 },
    {
      name: 'process/consume',
      ours: headgate(IN_PROCESS),
      against: [false, true].map((tuned) => run('rate-limiter-flexible', { ...IN_PROCESS, tuned })),
      must: 1.25,
      aim: 2,
    },
    {
      name: 'process/consume/defaults',
      ours: headgate(IN_PROCESS),
      against: run('rate-limiter-flexible', IN_PROCESS),
    },
  ],
}
