import { FLEXIBLE, flat, headgate, IN_PROCESS, MILLION_KEYS, run } from './runs.js'

const versus = (name, contender, more, goals) => ({
  name: `process/${name}`,
  ours: headgate({ ...IN_PROCESS, ...more }),
  against: run(contender, { ...IN_PROCESS, ...more }),
  ...goals,
})

export const inProcess = {
  title: '`consume` in process',
  rows: [
    versus('consume', FLEXIBLE, {}, { must: 1.4, aim: 2 }),
    {
      ...versus('consume/tuned', FLEXIBLE),
      against: run(FLEXIBLE, { ...IN_PROCESS, tuned: true }),
      must: 1.25,
      aim: 2,
    },
    versus('consume/hitlimit', 'hitlimit'),
    versus('uuid-keys', FLEXIBLE, { keyShape: 'uuid' }, { must: 1, aim: 2 }),
    versus('million-keys', FLEXIBLE, MILLION_KEYS, { must: 1, aim: 2 }),
    flat('process/million-keys/cpu', IN_PROCESS, MILLION_KEYS),
    flat('process/full-window', IN_PROCESS, { keys: 500, windowSeconds: 1 }),
    flat('process/10000-overrides', { ...IN_PROCESS, attributes: ['user'] }, { policy: ['overrides'] }),
  ],
}
