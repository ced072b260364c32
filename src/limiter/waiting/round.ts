import { denies, LIMITED, type Outcome } from '../../core/outcome.js'
import type { Place, Queue } from './queue.js'

/** One attempt to be charged, and how it went. Within a line, it serves any waiter of the same cost. */
export interface Turn {
  readonly costs: Place['costs']
  readonly outcomes: readonly Outcome[]
}

const MAX_TURNS = 1024
/** Turns in a leaky bucket are reserved this far ahead: long beside a round trip, and little for a `block` to miss. */
const RESERVE_AHEAD_MS = 100

/**
 * The waiters to ask for together: the front, and as many more as fit in what the `previous` round left.
 * While a waiter is `overdue` rounds also double, until it is served or the store gives a reason to deny it.
 */
export function nextRound(queue: Queue, previous: readonly Turn[], overdue: boolean): Place[] {
  const room = previous.at(-1)?.outcomes.map(roomAfter)
  const atLeast = overdue && room ? 2 * previous.length : 1
  const places: Place[] = []
  for (const place of queue) {
    if (room) for (const [i, check] of place.checks.entries()) room[i]! -= check.cost
    const fits = room?.every((left) => left >= 0)
    if (places.length === MAX_TURNS || (!fits && places.length >= atLeast)) break
    places.push(place)
  }
  return places
}

export const isDenied = ({ outcomes }: Turn) => outcomes.some(denies)

/** The outcome that puts a granted turn off for longest, if any does. */
export function longestDelay({ outcomes }: Turn): Outcome | undefined {
  let longest: Outcome | undefined
  for (const outcome of outcomes) {
    if (!outcome.check.counter.dryRun && outcome.waitMs > (longest?.waitMs ?? 0)) longest = outcome
  }
  return longest
}

/** A granted turn's outcomes, as they are at the moment when its wait is over. */
export function afterWait({ outcomes }: Turn, waitedMs: number): Outcome[] {
  return outcomes.map((outcome) =>
    outcome.verdict >= LIMITED || (waitedMs === 0 && outcome.waitMs === 0)
      ? outcome
      : { ...outcome, waitMs: 0, resetMs: Math.max(0, outcome.resetMs - waitedMs) },
  )
}

function roomAfter({ check: { counter, limit }, remaining }: Outcome): number {
  if (counter.dryRun) return Number.POSITIVE_INFINITY
  if (!counter.traits.queues) return remaining
  return Math.min(remaining, (RESERVE_AHEAD_MS * limit) / counter.windowMs)
}
