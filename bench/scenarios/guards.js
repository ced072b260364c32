import { headgate, peer } from './runs.js'

const twice = (name, contender, work) => ({
  name: `guards/${name}`,
  ours: headgate(work),
  against: peer(contender, work),
  must: 2,
})

// bottleneck runs one limiter's commands one after another, so each call in flight gets a key of its own.
const keyEach = { keys: 256 }

export const guards = {
  title: 'Beyond counting',
  rows: [
    twice('lockout', 'rate-limiter-flexible', { job: 'lockout', limit: 5, keys: 1000, callsEach: 6 }),
    twice('block', 'rate-limiter-flexible', { job: 'block' }),
    twice('settle', 'rate-limiter-flexible', { job: 'settle' }),
    twice('concurrency', 'bottleneck', { ...keyEach, job: 'concurrency', limit: 256 }),
    twice('acquire', 'bottleneck', { ...keyEach, job: 'acquire' }),
    twice('acquire-paced', 'bottleneck', {
      ...keyEach,
      job: 'acquire',
      algorithm: 'leaky-bucket',
      limit: 1000,
      windowSeconds: 1,
    }),
  ],
}
