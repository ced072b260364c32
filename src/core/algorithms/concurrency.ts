import { type Algorithm, type State, standing } from './algorithm.js'

/** Expires with the slot that was taken or renewed last. */
interface Slots extends State {
  lastId: number
  /** When each slot lapses, by its id, soonest first. */
  held: Map<number, number>
}

export const concurrency: Algorithm<Slots> = {
  take(state, { limit, counter: { windowMs } }, now, cost, patienceMs, renews) {
    const slots = state ?? {
      expiresAt: now,
      generation: 0,
      pressure: 0,
      lastId: 0,
      held: new Map<number, number>(),
    }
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
    if (waitMs > patienceMs) return standing(waitMs, used, limit - used, used > 0 ? slots.expiresAt - now : 0)

    // Ids follow the clock, so that none is given out again after a reset.
    const slot = renews || Math.max(slots.lastId + 1, now * 1000)
    slots.lastId = Math.max(slots.lastId, slot)
    slots.expiresAt = Math.max(slots.expiresAt, now + windowMs)
    for (const gone of dead) held.delete(gone)
    held.delete(slot)
    held.set(slot, slots.expiresAt)
    return standing(0, held.size, limit - held.size, slots.expiresAt - now, slots, slot)
  },

  give(slots, _terms, _now, _amount, { chargeId }) {
    return slots.held.delete(chargeId)
  },
}
