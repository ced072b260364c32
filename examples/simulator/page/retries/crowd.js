import { createLimiter } from 'headgate'
import { backoffDelayMs } from 'headgate/client'

export const strategies = [
  {
    name: 'exact',
    title: 'Exactly at Retry-After',
    summary: 'Everyone is told the same time, so everyone comes back at it.',
    delayMs: ({ retryAfterMs }) => retryAfterMs,
  },
  {
    name: 'jitter',
    title: 'With backoff and jitter',
    summary: 'Retry-After plus a growing random delay, as in fetchWithBackoff.',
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
