/** Where each mark was put, so that a pile does not reshuffle when its first mark is forgotten. */
const spots = new WeakMap()

/**
 * Finds a spot for each mark where it covers no other, so that a burst can be counted. Marks that are close in
 * time are stacked, up to `levels` high and `pitchMs` apart. Returns `{ atMs, level }` for each.
 */
export function pileUp(marks, { levels, pitchMs }) {
  const placed = []
  for (const mark of marks) {
    // The pitch changes when the page is resized.
    if (spots.get(mark)?.pitchMs !== pitchMs) {
      spots.set(mark, { ...freeSpot(placed, mark.leavesMs ?? mark.atMs, levels, pitchMs), pitchMs })
    }
    placed.push(spots.get(mark))
  }
  return placed
}

/** When a stack is full, the nearest place beside it is used, preferably in the same window. */
function freeSpot(placed, timeMs, levels, pitchMs) {
  const startMs = timeMs - (timeMs % 1000)
  for (let shiftMs = 0; ; shiftMs += pitchMs / 4) {
    for (const atMs of [timeMs - shiftMs, timeMs + shiftMs]) {
      if (shiftMs < 1000 && (atMs < startMs || atMs >= startMs + 1000)) continue
      const taken = placed.filter((spot) => Math.abs(spot.atMs - atMs) < pitchMs).map(({ level }) => level)
      for (let level = 0; level < levels; level++) if (!taken.includes(level)) return { atMs, level }
    }
  }
}
