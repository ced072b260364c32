import { flat, IN_PROCESS } from './runs.js'

const customers = {
  algorithm: 'fixed-window',
  keys: 100_000,
  // The first round works out each calendar, and checks stay slower for about a second after it.
  prefill: 300_000,
  attributes: ['user', 'quota', 'billedSince', 'zone'],
}
const plans = { policy: ['plans'] }

export const quotas = {
  title: '100,000 customers, each with their own limit, anchor and zone, against a plain fixed window',
  rows: [
    { ...flat('quotas/redis', customers, plans), must: 1.5 },
    { ...flat('quotas/process', { ...customers, ...IN_PROCESS }, plans), must: 1.5 },
  ],
}
