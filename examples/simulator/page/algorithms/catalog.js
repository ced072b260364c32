const duration = (ms) => (ms < 1000 ? `${ms}\u00a0ms` : `${ms / 1000}\u00a0s`)
const used = ({ limit, remaining }) => `${limit - remaining}\u00a0of\u00a0${limit}`

/**
 * The rows of the page. `about` introduces one, and `explain` puts the numbers of a decision into words.
 * `bucket` marks those that take the bucket size.
 */
export const algorithms = [
  {
    name: 'rolling-window',
    title: 'Rolling window',
    summary: 'The default: a compact log',
    about: 'Never more than the limit in any second, in bounded memory.',
    explain: (decision) =>
      `${used(decision)} used in the last second. The oldest leaves in ${duration(decision.resetMs)}.`,
  },
  {
    name: 'fixed-window',
    title: 'Fixed window',
    summary: 'One counter per second',
    about: 'Starts afresh each whole second, so twice the limit can cross an edge.',
    explain: (decision) =>
      `${used(decision)} used in this window, which ends in ${duration(decision.resetMs)}.`,
  },
  {
    name: 'sliding-log',
    title: 'Sliding log',
    summary: 'Remembers each request',
    about: 'Exact, at the price of one entry for every request let through.',
    explain: (decision) =>
      `The log holds ${used(decision)} entries. The oldest leaves in ${duration(decision.resetMs)}.`,
  },
  {
    name: 'sliding-counter',
    title: 'Sliding counter',
    summary: 'Two counters, blended',
    about: 'Estimates the last second from this window’s count and the one before.',
    explain(decision, atMs, marks) {
      const passedInWindowOf = (timeMs) =>
        marks.filter(({ leavesMs }) => Math.floor(leavesMs / 1000) === Math.floor(timeMs / 1000)).length
      const [current, previous] = [atMs, atMs - 1000].map(passedInWindowOf)
      const share = (1000 - (atMs % 1000)) / 10
      return `${current} in this window + ${share}% of ${previous} in the last rounds down to ${used(decision)}.`
    },
  },
  {
    name: 'token-bucket',
    title: 'Token bucket',
    summary: 'Saves up for bursts',
    bucket: true,
    about: 'Starts full and refills steadily. Each request takes a token.',
    explain: ({ limit, remaining, resetMs }) =>
      `${remaining} of ${limit} tokens left. The bucket is full again in ${duration(resetMs)}.`,
  },
  {
    name: 'gcra',
    title: 'GCRA',
    summary: 'A bucket in one timestamp',
    bucket: true,
    about: 'Decides as the token bucket does, by how far a client is ahead of schedule.',
    explain: ({ remaining, resetMs }) =>
      `The client is ${duration(resetMs)} ahead of schedule, with room for ${remaining || 'no'} more.`,
  },
  {
    name: 'leaky-bucket',
    title: 'Leaky bucket',
    summary: 'A queue with a steady exit',
    bucket: true,
    about: 'Holds requests back and lets them out evenly. Rejects when the queue is full.',
    explain: ({ allowed, limit, remaining, delayMs }) =>
      allowed
        ? `Leaves ${delayMs ? `in ${duration(delayMs)}` : 'at once'}. Places free in the queue: ${remaining} of ${limit}.`
        : `The queue is full, with ${limit} waiting.`,
  },
]

/** What the side panel says of one decision, given its lane's marks up to then. */
export function describeDecision(algorithm, decision, atMs, marks) {
  const reason = algorithm.explain(decision, atMs, marks)
  if (decision.allowed) return { outcome: decision.delayMs ? 'queued' : 'allowed', reason }
  return { outcome: 'rejected', reason: `${reason} Retry in ${duration(decision.retryAfterMs)}.` }
}
