/** The burst fills this long on each side of the edge. */
export const SIDE_MS = 100
/** The second half starts this long after the edge, so that the two halves can be told apart. */
export const GAP_MS = 10
/** The run pauses this long after the edge, while the burst is still on every timeline. */
const PAUSE_AFTER_MS = 2000

const INVITATION = 'Try the burst across a window edge: it is where the algorithms differ most.'

/** One burst across a window edge, and what it showed. */
export class EdgeBurst {
  /** The result in words, once the burst is over. */
  lesson

  constructor(edgeMs) {
    this.edgeMs = edgeMs
    this.startMs = edgeMs - SIDE_MS
    this.endMs = edgeMs + GAP_MS + SIDE_MS
    this.pauseMs = edgeMs + PAUSE_AFTER_MS
  }

  /** Counts everything that arrived during the burst, random traffic included. */
  conclude({ lanes, arrivalsMs, limit }) {
    const during = (atMs) => atMs >= this.startMs && atMs <= this.endMs
    const allowedBy = (name) =>
      lanes
        .find((lane) => lane.algorithm.name === name)
        .marks.filter(({ atMs, leavesMs }) => during(atMs) && leavesMs !== undefined).length
    this.lesson =
      `${arrivalsMs.filter(during).length} requests arrived in 0.2\u00a0s, around the edge at ${this.edgeMs / 1000}\u00a0s. ` +
      `With a limit of ${limit}, the fixed window allowed ${allowedBy('fixed-window')}, because its count starts ` +
      `again at the edge. The rolling window allowed ${allowedBy('rolling-window')}.`
  }
}

/** What the page says above the rows. */
export function lessonOf({ edgeBurst, limit }) {
  if (!edgeBurst) return INVITATION
  return (
    edgeBurst.lesson ??
    `Waiting for the edge at ${edgeBurst.edgeMs / 1000}\u00a0s, to send ${limit} just before it and ${limit} just after.`
  )
}
