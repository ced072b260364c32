import { type Check, CONSUME, LIMITED } from '../../core/store.js'
import type { Queue } from './queue.js'

/** One attempt to be charged. Within a line, it serves any waiter of the same cost. */
export interface Turn {
  readonly cost: number
  readonly checks: readonly Check[]
}

const MAX_TURNS = 1024
/** Turns in a leaky bucket are reserved this far ahead: long beside a round trip, and little for a `block` to miss. */
const RESERVE_AHEAD_MS = 100

/**
 * The turns to ask for together: the front's, and as many more as fit in what the `previous` round left.
 * While a waiter is `overdue` rounds also double, until it is served or the store gives a reason to deny it.
 */
export function nextRound(queue: Queue, previous: readonly Turn[], overdue: boolean): Turn[] {
  const room = previous.at(-1)?.checks.map(roomAfter)
  const atLeast = overdue && room ? 2 * previous.length : 1
  const turns: Turn[] = []
  for (const { cost, checks } of queue) {
    if (room) for (const [i, check] of checks.entries()) room[i]! -= check.cost
    const fits = room?.every((left) => left >= 0)
    if (turns.length === MAX_TURNS || (!fits && turns.length >= atLeast)) break
    turns.push({ cost, checks: checks.map((check) => check.followUp(CONSUME, check.cost)) })
  }
  return turns
}

export function isDenied({ checks }: Turn): boolean {
  return checks.some((check) => check.denies)
}

/** The check that puts a granted turn off for longest, if any does. */
export function longestDelay({ checks }: Turn): Check | undefined {
  let longest: Check | undefined
  for (const check of checks) {
    if (!check.counter.dryRun && check.waitMs > (longest?.waitMs ?? 0)) longest = check
  }
  return longest
}

/** Makes a granted turn speak of the moment at which its wait is over. */
export function deductWait({ checks }: Turn, waitedMs: number): void {
  for (const check of checks) {
    if (check.verdict >= LIMITED) continue
    check.waitMs = 0
    check.resetMs = Math.max(0, check.resetMs - waitedMs)
  }
}

function roomAfter({ counter, remaining, limit }: Check): number {
  if (counter.dryRun) return Number.POSITIVE_INFINITY
  if (counter.algorithm !== 'leaky-bucket') return remaining
  return Math.min(remaining, (RESERVE_AHEAD_MS * limit) / counter.windowMs)
}
