import { flat, IN_PROCESS } from './runs.js'

const oneKey = { keys: 1, limit: 1e9 }

export const growth = {
  title: 'Cost as the work grows',
  rows: [
    flat('growth/redis/1-key', {}, oneKey),
    flat('growth/redis/limit-5', { callsEach: 5 }, { limit: 5 }),
    flat('growth/redis/limit-million', {}, { limit: 1e6 }),
    flat('growth/redis/log-of-100000', { algorithm: 'sliding-log' }, { ...oneKey, prefill: 100_000 }),
    flat('growth/redis/long-keys', {}, { keyShape: 'long' }),
    flat('growth/process/1-key', IN_PROCESS, oneKey),
  ],
}
