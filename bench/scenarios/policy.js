import { flat } from './runs.js'

const direct = { routes: 500, attributes: ['ip', 'user', 'endpoint'] }

export const policy = {
  title: '10,000 overrides, 1,000 address ranges and 500 routes, against none',
  rows: [flat('policy/redis', direct, { policy: ['overrides', 'ranges', 'routes'] })],
}
