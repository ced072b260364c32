import { FLEXIBLE, flat, headgate, IN_PROCESS, run } from './runs.js'

const versus = (name, contender, more, goals) => ({
  name: `process/${name}`,
  ours: headgate({ ...IN_PROCESS, ...more }),
  against: run(contender, { ...IN_PROCESS, ...more }),
  ...goals,
})

const millionKeys = { keys: 1e6, prefill: 1e6, warmsUpOnce: true }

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
    versus('million-keys', FLEXIBLE, millionKeys, { must: 1, aim: 2 }),
    flat('process/million-keys/cpu', IN_PROCESS, millionKeys),
    flat('process/full-window', IN_PROCESS, { keys: 500, windowSeconds: 1 }),
    flat('process/10000-overrides', { ...IN_PROCESS, attributes: ['user'] }, { policy: ['overrides'] }),
  ],
}
