import { createPen } from '../pen.js'
import { pileUp } from './pile.js'

const TICK = { width: 2, height: 5, pitchX: 4, pitchY: 7, levels: 3 }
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
export function drawLane(canvas, { marks, busiest }, { nowMs, limit, burst }) {
  const { pen, x } = drawBackdrop(canvas, nowMs, 0)
  const msPerPixel = 1000 / Math.round(x(1000) - x(0))
  const lineY = Math.round(pen.height * 0.68)
  // Smaller dots keep a large burst close to its true place.
  const radius = Math.max(limit, burst) > 8 ? 2.25 : 3.25
  const pitch = 2 * radius + 1.5
  if (busiest.count > limit) {
    pen.box('amber-wash', x(busiest.startMs) - pitch / 2, 2, x(1000) - x(0), pen.height - 4)
  }
  pen.box('line', 0, lineY, pen.width, 1)

  const rejected = marks.filter(({ leavesMs }) => leavesMs === undefined)
  for (const { atMs, level } of pileUp(rejected, {
    levels: TICK.levels,
    pitchMs: TICK.pitchX * msPerPixel,
  })) {
    pen.box('red', x(atMs) - TICK.width / 2, lineY + 3 + level * TICK.pitchY, TICK.width, TICK.height)
  }

  const passed = marks.filter(({ leavesMs }) => leavesMs !== undefined)
  const spots = pileUp(passed, { levels: Math.floor((lineY - 3) / pitch), pitchMs: pitch * msPerPixel })
  for (const [index, { atMs, leavesMs }] of passed.entries()) {
    const dotX = x(spots[index].atMs)
    const dotY = lineY - 2 - radius - spots[index].level * pitch
    if (leavesMs > atMs) {
      // The longer the wait, the higher the line starts, so that a burst fans out.
      const startY = Math.max(5, dotY - 8 - (leavesMs - atMs) / 40)
      pen.dashedCurve('accent', x(atMs), startY, dotX, dotY - radius)
      pen.dot('accent', x(atMs), startY, 1.75)
    }
    if (leavesMs <= nowMs) pen.dot('green', dotX, dotY, radius)
    else pen.ring('green', dotX, dotY, radius)
  }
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
