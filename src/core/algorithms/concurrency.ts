import { type Algorithm, outcome, type State } from './algorithm.js'

/** Expires with the slot that was taken or renewed last. */
interface Slots extends State {
  lastMark: number
  /** When each slot lapses, by its mark, soonest first. */
  held: Map<number, number>
}

export const concurrency: Algorithm<Slots> = {
  /** With the mark of a slot in `terms`, a charge renews that slot. */
  take(state, { limit, mark, counter: { windowMs } }, now, cost, mode) {
    const slots = state ?? { expiresAt: now, pressure: 0, lastMark: 0, held: new Map<number, number>() }
    const { held } = slots
    const dead: number[] = []
    let waitMs = 0
    let excess = held.size + cost - limit
    for (const [slot, lapsesAt] of held) {
      if (lapsesAt <= now) dead.push(slot)
      else if (excess > 0) waitMs = lapsesAt - now
      else break
      excess--
    }
    const used = held.size - dead.length
    if (waitMs > mode) return outcome(waitMs, limit - used, used > 0 ? slots.expiresAt - now : 0)

    // Marks follow the clock, so that none is given out again after a reset.
    const slot = mark || Math.max(slots.lastMark + 1, now * 1000)
    slots.lastMark = Math.max(slots.lastMark, slot)
    slots.expiresAt = Math.max(slots.expiresAt, now + windowMs)
    for (const gone of dead) held.delete(gone)
    held.delete(slot)
    held.set(slot, slots.expiresAt)
    return outcome(0, limit - held.size, slots.expiresAt - now, slots, slot)
  },

  give(slots, { mark }) {
    return slots.held.delete(mark)
  },
}
