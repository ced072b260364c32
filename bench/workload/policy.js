import { userOf } from './clients.js'
import { routePattern } from './routes.js'
import { LOCKOUT_SECONDS } from './run.js'

const times = (length, make) => Array.from({ length }, (_, index) => make(index))

/** Every client has an override, and no two have the same limit. */
const overrides = (limit) =>
  times(10_000, (client) => ({ when: { user: userOf(client) }, limit: limit + client }))

/** Of five lengths, and holding no client, so that every look-up goes all the way. */
const ranges = () => times(1000, (index) => `172.${16 + (index >> 8)}.${index & 255}.0/${24 + (index % 5)}`)

/** Half set a cost, and half have a counter of their own. */
const routes = ({ by, limit, routes }) =>
  Object.fromEntries(
    times(routes, (index) => [
      `GET ${routePattern(index)}`,
      index % 2 ? { rules: { [by[0]]: { limit } } } : { cost: 1 },
    ]),
  )

const PLAN = {
  limit: { from: 'quota' },
  window: 'month',
  anchor: { from: 'billedSince' },
  timeZone: { from: 'zone' },
}

/** A run's limits, as a headgate policy. */
export function policyOf(run) {
  const { job, algorithm, scope, by, limit, windowSeconds, policy } = run
  const window = `${windowSeconds}s`
  const rule = {
    limit,
    window,
    ...(algorithm && { algorithm }),
    ...(algorithm === 'leaky-bucket' && { maxDelay: window }),
    ...(scope && { scope }),
    ...(job === 'concurrency' && { algorithm: 'concurrency' }),
    ...(job === 'lockout' && { blockFor: `${LOCKOUT_SECONDS}s` }),
    ...(policy.includes('plans') && PLAN),
    ...(policy.includes('overrides') && { overrides: overrides(limit) }),
  }
  return {
    rules: Object.fromEntries(by.map((attribute) => [attribute, { ...rule, by: attribute }])),
    ...(policy.includes('ranges') && { deny: [{ ip: ranges() }] }),
    ...(policy.includes('routes') && { routes: routes(run) }),
  }
}
