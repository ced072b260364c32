import { headgate } from './runs.js'

// One call in six is denied, so that `top` has clients to rank, and the run spans a report of them to Redis.
const work = { limit: 5, keys: 1000, callsEach: 6, leastSeconds: 3, warmsUpOnce: true }

export const monitoring = {
  title: 'Metrics and `top`',
  rows: [
    {
      name: 'monitoring/metrics-and-top',
      ours: headgate({ ...work, monitored: true }),
      // Rejections are always recorded, so the only way to go without `top` is to reject nobody.
      against: [headgate(work), headgate({ ...work, limit: 6 })],
      must: 0.9,
    },
  ],
}
