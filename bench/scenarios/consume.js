import {
  ALGORITHMS,
  callable,
  FLEXIBLE,
  flat,
  flexible,
  headgate,
  MILLION_KEYS,
  run,
  THREE_RULES,
} from './runs.js'

const fastest = (work) => callable(work, 'hitlimit')
// hitlimit runs on neither Cluster nor node-redis.
const onCluster = (work) => flexible(work, [FLEXIBLE, `${FLEXIBLE}+`])
const versus = (name, work, rivals, goals) => ({
  name,
  ours: headgate(work),
  against: rivals(work),
  ...goals,
})

// The peers count in fixed windows, which cost the same however long or full they are.
const filled = { windowSeconds: 60, warmUpSeconds: 70, warmsUpOnce: true }
const filledAndWeighed = { ...filled, weighed: true }
const fullWindow = headgate(filledAndWeighed)
// A sixtieth of this window is 33 ms, and up to 450,000 calls a second no client comes back sooner.
const onceASlice = headgate({ keys: 15_000, windowSeconds: 2, warmUpSeconds: 2.2 })
const threeRules = { by: THREE_RULES, attributes: THREE_RULES }
const leased = headgate({ keys: 1, limit: 1e12, scope: 'leased' })

export const consume = {
  title: '`consume` on Redis, 256 in flight',
  rows: [
    { name: 'redis/full-window', ours: fullWindow, against: fastest(), must: 2.5, aim: 4 },
    { name: 'redis/full-window/memory', ours: fullWindow, measure: 'bytesPerKey', absolute: true, must: 300 },
    flat('redis/full-window/cpu', {}, filledAndWeighed),
    // The same work without the wait, for a profile.
    { name: 'redis/full-window/quick', ours: headgate({ keys: 500, windowSeconds: 1 }), against: fastest() },
    { name: 'redis/once-a-slice', ours: onceASlice, against: fastest(), must: 1, aim: 2.5 },
    ...ALGORITHMS.flatMap((algorithm) => {
      // The first is the default, so that other rows share its run.
      const ours = headgate(algorithm === ALGORITHMS[0] ? {} : { algorithm })
      const goals = algorithm === 'sliding-log' ? { must: 1.5, aim: 2.5 } : { must: 3, aim: 5 }
      return [
        { name: `redis/${algorithm}`, ours, against: flexible(), ...goals },
        { name: `redis/${algorithm}/hitlimit`, ours, against: fastest() },
      ]
    }),
    {
      name: 'redis/three-rules',
      ours: headgate({ ...threeRules, ...filled }),
      against: fastest(threeRules),
      must: 2.5,
      aim: 4,
    },
    versus('redis/three-rules/flexible', threeRules, flexible, { must: 3, aim: 5 }),
    versus('redis/uuid-keys', { keyShape: 'uuid' }, fastest, { must: 1, aim: 2.5 }),
    versus('redis/million-keys', MILLION_KEYS, fastest, { must: 1, aim: 2.5 }),
    flat('redis/million-keys/cpu', {}, MILLION_KEYS),
    versus('redis/node-redis', { store: 'node-redis' }, (work) => run(FLEXIBLE, work), { must: 1.8, aim: 3 }),
    versus('redis/cluster/one-rule', { store: 'cluster' }, onCluster, { must: 2, aim: 3 }),
    versus('redis/cluster/three-rules', { store: 'cluster', ...threeRules }, onCluster, { must: 1, aim: 3 }),
    versus('redis/cluster/uuid-keys', { store: 'cluster', keyShape: 'uuid' }, onCluster, { must: 1, aim: 3 }),
    versus('redis/1ms-away', { store: 'delayed' }, fastest),
    versus('redis/1ms-away/one-at-a-time', { store: 'delayed', inFlight: 1 }, fastest),
    flat('redis/10000-overrides', { attributes: ['user'] }, { policy: ['overrides'] }),
    { name: 'redis/leased-hot-key', ours: leased, against: fastest(), must: 10 },
    {
      name: 'redis/leased-hot-key/commands',
      ours: leased,
      measure: 'scriptsPer100',
      absolute: true,
      must: 1,
    },
  ],
}
