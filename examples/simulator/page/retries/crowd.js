import { createLimiter } from 'headgate'
import { backoffDelayMs } from 'headgate/client'

/** How soon a client that does not wait can be back. */
export const ROUND_TRIP_MS = 100

/** `comparedWith` names the strategy that a card measures itself against. */
export const strategies = [
  {
    name: 'at-once',
    title: 'At once',
    summary: 'Ignores Retry-After, and is back after a round trip of 0.1\u00a0s.',
    delayMs: () => ROUND_TRIP_MS,
  },
  {
    name: 'exact',
    title: 'At Retry-After',
    summary: 'Everyone is told the same time, so everyone comes back at it.',
    comparedWith: 'at-once',
    delayMs: ({ retryAfterMs }) => retryAfterMs,
  },
  {
    name: 'backoff',
    title: 'With backoff',
    summary: 'Retry-After plus a delay that doubles, the same for every client.',
    comparedWith: 'exact',
    // The average of the random delay, so that jitter is the only difference from the next strategy.
    delayMs: (attempt) => backoffDelayMs(attempt, 0.5),
  },
  {
    name: 'jitter',
    title: 'With backoff and jitter',
    summary: 'The same delay on average, but random, as in fetchWithBackoff.',
    comparedWith: 'exact',
    delayMs: backoffDelayMs,
  },
]

/**
 * Sends a crowd at one limiter, all at time 0, until every client is through.
 * Resolves with each try in order of time: `{ client, tries, atMs, allowed }`.
 */
export async function simulateCrowd(strategy, { clients, limit, maxDelayMs }) {
  let nowMs = 0
  const limiter = createLimiter({ limit, window: '1s', clock: () => nowMs })
  const waiting = Array.from({ length: clients }, (_, client) => ({ client, tries: 1, atMs: 0 }))
  const history = []

  while (waiting.length > 0) {
    const next = waiting.shift()
    nowMs = next.atMs
    const decision = await limiter.consume('everyone')
    history.push({ ...next, allowed: decision.allowed })
    if (decision.allowed) continue

    // The header holds whole seconds.
    const retryAfterMs = Math.ceil(decision.retryAfterMs / 1000) * 1000
    const atMs = nowMs + strategy.delayMs({ tries: next.tries, retryAfterMs, maxDelayMs })
    const place = waiting.findLastIndex((other) => other.atMs <= atMs) + 1
    waiting.splice(place, 0, { client: next.client, tries: next.tries + 1, atMs })
  }
  await limiter.close()
  return history
}
