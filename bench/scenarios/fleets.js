import { callable, FLEXIBLE, headgate, run, THREE_RULES } from './runs.js'

const versus = (work, ...fastest) => ({ ours: headgate(work), against: callable(work, ...fastest) })

const one = versus({ inFlight: 1 }, 'hitlimit')
const three = { inFlight: 1, by: THREE_RULES, attributes: THREE_RULES }
const threeRules = versus(three, 'hitlimit')
// Each client calls more than sixty times a window, so its window is full.
const busy = { inFlight: 1, keys: 100, windowSeconds: 1 }
// Fifty processes' connections, each with 40 calls a second.
const fleet = versus({ fleet: 50, inFlight: 50, pauseMs: 25, leastSeconds: 1.5 }, 'hitlimit')

export const fleets = {
  title: '`consume` on Redis, few in flight',
  rows: [
    { name: 'few/16-in-flight', ...versus({ inFlight: 16 }, 'hitlimit', FLEXIBLE), must: 1.4, aim: 2 },
    { name: 'few/8-in-flight', ...versus({ inFlight: 8 }, 'hitlimit'), must: 0.8, aim: 1.5 },
    { name: 'few/4-in-flight', ...versus({ inFlight: 4 }, 'hitlimit'), must: 0.8, aim: 1.2 },
    { name: 'few/one-at-a-time', ...one, must: 0.8, aim: 1 },
    { name: 'few/one-at-a-time/redis-cpu', ...one, measure: 'redisUs', must: 1.3, aim: 1 },
    { name: 'few/full-window', ...one, ours: headgate(busy), aim: 1 },
    { name: 'few/full-window/redis-cpu', ...one, ours: headgate(busy), measure: 'redisUs', aim: 1 },
    { name: 'few/three-rules', ...threeRules },
    { name: 'few/three-rules/redis-cpu', ...threeRules, measure: 'redisUs', must: 0.75, aim: 0.5 },
    {
      name: 'few/three-rules/redis-cpu/floor',
      ...threeRules,
      ours: run('bare script', three),
      measure: 'redisUs',
    },
    // Autopipelining slows the peer down, but spares Redis two reads and two writes.
    { name: 'few/three-rules/redis-cpu/autopipelining', ...versus(three, 'hitlimit+'), measure: 'redisUs' },
    { name: 'few/50-connections/redis-cpu', ...fleet, measure: 'redisUs', must: 1.3, aim: 1 },
    { name: 'few/50-connections/cpu', ...fleet, measure: 'cpuUs', aim: 1 },
    {
      name: 'few/replica-bytes',
      ours: headgate({ ...busy, store: 'replicated', warmsUpOnce: true }),
      against: callable({ inFlight: 1, keys: 100, store: 'replicated', warmsUpOnce: true }, 'hitlimit'),
      measure: 'replicaBytes',
      absolute: true,
      must: 400,
      aim: 150,
    },
  ],
}
