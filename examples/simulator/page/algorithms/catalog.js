const duration = (ms) => (ms < 1000 ? `${ms}\u00a0ms` : `${ms / 1000}\u00a0s`)
const used = ({ limit, remaining }) => `${limit - remaining}\u00a0of\u00a0${limit}`
const left = (remaining) => (remaining ? `Room for ${remaining} more.` : 'That was the last place.')

/** The two counts that the sliding counter blends, as text. They include the request at `atMs`, if it passed. */
function blend(atMs, marks) {
  const passedInWindowOf = (timeMs) =>
    marks.filter(({ leavesMs }) => Math.floor(leavesMs / 1000) === Math.floor(timeMs / 1000)).length
  const share = (1000 - (atMs % 1000)) / 10
  return `${passedInWindowOf(atMs)} in this window + ${share}% of ${passedInWindowOf(atMs - 1000)} in the last`
}

/**
 * The rows of the page. `whyAllowed` and `whyRejected` put the numbers of a decision into words.
 * `bucket` marks the rows that take the bucket size, and `anchor` is the row's section in the reference.
 */
export const algorithms = [
  {
    name: 'rolling-window',
    title: 'Rolling window',
    about: 'The default. Never more than the limit in any second.',
    whyAllowed: (decision) => `Counted as ${used(decision)} in the last second. ${left(decision.remaining)}`,
    whyRejected: ({ limit }) => `No room: the last second already holds ${limit}.`,
  },
  {
    name: 'fixed-window',
    title: 'Fixed window',
    about: 'Resets every second, so twice the limit can cross an edge.',
    whyAllowed: (decision) => `Counted as ${used(decision)} in this window. ${left(decision.remaining)}`,
    whyRejected: ({ limit }) => `No room: this window already holds ${limit}.`,
  },
  {
    name: 'sliding-log',
    title: 'Sliding log',
    about: 'Exact at any limit, but stores every request.',
    whyAllowed: (decision) => `Logged as entry ${used(decision)}. ${left(decision.remaining)}`,
    whyRejected: () => 'No room: the log is full until its oldest entry is a second old.',
  },
  {
    name: 'sliding-counter',
    title: 'Sliding counter',
    about: 'Estimates the last second from two fixed windows.',
    whyAllowed: (decision, atMs, marks) => `Counted: ${blend(atMs, marks)} rounds down to ${used(decision)}.`,
    whyRejected: (_decision, atMs, marks) => `No room: ${blend(atMs, marks)} fills the limit.`,
  },
  {
    name: 'token-bucket',
    title: 'Token bucket',
    bucket: true,
    anchor: 'token-bucket-and-gcra',
    about: 'Refills steadily, and saves up for bursts.',
    whyAllowed: ({ limit, remaining, resetMs }) =>
      `Took ${remaining ? `a token, leaving ${remaining} of ${limit}` : 'the last token'}. ` +
      `The bucket is full again in ${duration(resetMs)}.`,
    whyRejected: () => 'No token to take: the bucket is empty.',
  },
  {
    name: 'gcra',
    title: 'GCRA',
    bucket: true,
    anchor: 'token-bucket-and-gcra',
    about: 'The token bucket’s decisions, seen as a schedule.',
    whyAllowed: ({ remaining, resetMs }) =>
      `Puts the client ${duration(resetMs)} ahead of schedule. ${left(remaining)}`,
    whyRejected: ({ resetMs }) => `Too early: the client is already ${duration(resetMs)} ahead of schedule.`,
  },
  {
    name: 'leaky-bucket',
    title: 'Leaky bucket',
    bucket: true,
    about: 'Queues requests, and lets them out evenly.',
    whyAllowed: ({ remaining, delayMs }) =>
      delayMs
        ? `Joined the queue, and leaves in ${duration(delayMs)}. ${left(remaining)}`
        : 'Nobody was waiting, so it left at once.',
    whyRejected: ({ limit }) => `No room: the queue is full, with ${limit} waiting.`,
  },
]

/** The rule that a row runs, and that its code shows. */
export function ruleOf({ name, bucket }, { limit, burst }) {
  return { algorithm: name, limit, window: '1s', ...(bucket && { burst }) }
}

/** What the side panel says of one decision, given its lane's marks up to then. */
export function describeDecision(algorithm, decision, atMs, marks) {
  if (decision.allowed) {
    return {
      outcome: decision.delayMs ? 'queued' : 'allowed',
      reason: algorithm.whyAllowed(decision, atMs, marks),
    }
  }
  const why = algorithm.whyRejected(decision, atMs, marks)
  return { outcome: 'rejected', reason: `${why} Retry in ${duration(decision.retryAfterMs)}.` }
}
