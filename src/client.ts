export type { Backoff, RetryOptions } from './client/fetch-with-backoff.js'
export { backoffDelayMs, fetchWithBackoff } from './client/fetch-with-backoff.js'
