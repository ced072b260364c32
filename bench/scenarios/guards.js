import { FLEXIBLE, headgate, peers } from './runs.js'

const twice = (name, contender, work) => ({
  name: `guards/${name}`,
  ours: headgate({ ...work, warmsUpOnce: true }),
  against: peers([contender], { ...work, warmsUpOnce: true }, [contender]),
  must: 2,
})

// bottleneck runs one limiter's commands one after another, so each call in flight gets a key of its own.
const keyEach = { keys: 256 }

export const guards = {
  title: 'Beyond counting',
  rows: [
    twice('lockout', FLEXIBLE, { job: 'lockout', limit: 5, keys: 1000, callsEach: 6 }),
    twice('block', FLEXIBLE, { job: 'block' }),
    twice('settle', FLEXIBLE, { job: 'settle' }),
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
