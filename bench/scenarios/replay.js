import { headgate } from './runs.js'

const replayed = (name, lines) => ({
  name: `replay/${name}`,
  ours: headgate({ driver: 'replay', lines, keys: 50_000 }),
  absolute: true,
  must: 200_000,
})

export const replay = {
  title: 'Replay',
  rows: [replayed('million', 1e6), { ...replayed('ten-million', 1e7), onlyByName: true }],
}
