import { createPen } from '../pen.js'

const DOT_RADIUS = 3.5
const DOT_PITCH = 8
/** The share of the width that shows the past. The rest shows what is planned or queued. */
const PAST = 0.78

/** The top row: the seconds, and every request sent or about to be. */
export function drawRuler(canvas, { nowMs, arrivalsMs, traffic }) {
  const { pen, x, secondsMs } = drawBackdrop(canvas, nowMs, 22)
  for (const atMs of secondsMs) {
    const clear = x(atMs) > 16 && x(atMs) < pen.width - 16 && Math.abs(x(atMs) - x(nowMs)) > 26
    if (clear) pen.text('muted', `${atMs / 1000} s`, x(atMs), 12)
  }
  pen.text('accent', 'now', x(nowMs), 12)
  for (const atMs of arrivalsMs) pen.box('ink', x(atMs) - 0.5, 31, 1, 14)
  for (const atMs of traffic.plannedMs) pen.box('muted', x(atMs) - 0.5, 35, 1, 6)
}

/** One algorithm's row: what it let through above the line, and what it rejected below. */
export function drawLane(canvas, { marks, busiest }, { nowMs, limit }) {
  const { pen, x } = drawBackdrop(canvas, nowMs, 0)
  const lineY = Math.round(pen.height * 0.68)
  if (busiest.count > limit) {
    const startX = x(busiest.startMs) - DOT_PITCH / 2
    pen.box('amber-wash', startX, 4, x(1000) - x(0), pen.height - 8)
  }
  pen.box('line', 0, lineY, pen.width, 1)

  const levels = Math.floor((lineY - 4) / DOT_PITCH)
  for (const [index, mark] of marks.entries()) {
    const { atMs, leavesMs } = mark
    if (leavesMs === undefined) {
      pen.box('red', x(atMs) - 0.75, lineY + 4, 1.5, 10)
      continue
    }
    // Kept on the mark, so that a pile does not reshuffle when its first dot is forgotten.
    mark.level ??= lowestFreeLevel(marks.slice(0, index), leavesMs, x)
    const y = lineY - 6 - (mark.level % levels) * DOT_PITCH
    if (leavesMs > atMs) {
      // The longer the wait, the higher the line starts, so that a burst fans out.
      const startY = y - Math.min(lineY - 12, 8 + (leavesMs - atMs) / 40)
      pen.dashedCurve('accent', x(atMs), startY, x(leavesMs), y - DOT_RADIUS)
      pen.dot('accent', x(atMs), startY, 1.75)
    }
    if (leavesMs <= nowMs) pen.dot('green', x(leavesMs), y, DOT_RADIUS)
    else pen.ring('green', x(leavesMs), y, DOT_RADIUS)
  }
}

/** Dots that would overlap are piled up, so that a burst can be counted. */
function lowestFreeLevel(earlierMarks, leavesMs, x) {
  const near = earlierMarks.filter((mark) => x(leavesMs) - x(mark.leavesMs) < 2 * DOT_RADIUS)
  const taken = new Set(near.map(({ level }) => level))
  let level = 0
  while (taken.has(level)) level++
  return level
}

function drawBackdrop(canvas, nowMs, topY) {
  const pen = createPen(canvas)
  const spanMs = pen.width < 480 ? 4000 : 5000
  const startMs = nowMs - spanMs * PAST
  const x = (atMs) => ((atMs - startMs) / spanMs) * pen.width

  const secondsMs = []
  for (let atMs = Math.max(0, Math.floor(startMs / 1000) * 1000); atMs < startMs + spanMs; atMs += 1000) {
    secondsMs.push(atMs)
  }
  pen.box('future', x(nowMs), 0, pen.width, pen.height)
  for (const atMs of secondsMs) pen.box('grid', x(atMs) - 0.5, topY, 1, pen.height)
  pen.box('accent', Math.round(x(nowMs)), topY, 1, pen.height)
  return { pen, x, secondsMs }
}
