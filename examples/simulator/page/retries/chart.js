import { createPen } from '../pen.js'
import { ROUND_TRIP_MS } from './crowd.js'

export const BAR_MS = 200
const MARGIN = { left: 34, right: 16, bottom: 22 }
const CAPTION_HEIGHT = 26
const STEPS_MS = [1, 2, 5, 10, 20, 50].map((seconds) => seconds * 1000)

/** Two plots on one time axis: a mark for each try of each client, and below it the server's load. */
export function drawCrowd(canvas, history, { clients, spanMs }) {
  const pen = createPen(canvas)
  const x = (atMs) => MARGIN.left + 6 + (atMs / spanMs) * (pen.width - MARGIN.left - MARGIN.right - 6)
  const splitY = Math.round(pen.height * 0.56)
  const bottomY = pen.height - MARGIN.bottom
  const stepMs = STEPS_MS.find((ms) => x(ms) - x(0) > 44) ?? STEPS_MS.at(-1)

  /** Draws a plot's caption and grid. Returns its scale, from 0 to `most`. */
  function drawFrame(caption, most, fromY, toY) {
    const topY = fromY + CAPTION_HEIGHT
    const y = (count) => toY - (count / most) * (toY - topY)
    pen.text('muted', caption, 0, fromY + 8, 'left')
    for (const count of [0, most / 2, most]) {
      pen.box('line', MARGIN.left, Math.round(y(count)), pen.width, 1)
      pen.text('muted', count, MARGIN.left - 8, y(count), 'right')
    }
    for (let atMs = 0; atMs <= spanMs; atMs += stepMs)
      pen.box('line', Math.round(x(atMs)), topY, 1, toY - topY)
    return y
  }

  const clientY = drawFrame('Every try, one line per client', clients, 0, splitY - 20)
  const shown = history.filter(({ atMs }) => atMs <= spanMs)
  for (const { client, atMs, allowed } of shown) {
    if (!allowed) pen.box('red', x(atMs) - 1, clientY(client + 1) - 1.5, 2, 3)
  }
  for (const { client, atMs, allowed } of shown)
    if (allowed) pen.dot('green', x(atMs), clientY(client + 1), 2.25)
  if (shown.length < history.length) pen.text('ink', 'goes on →', pen.width, clientY(0) - 9, 'right')

  const mostPerBar = (clients * BAR_MS) / ROUND_TRIP_MS
  const loadY = drawFrame('Requests reaching the server, per 0.2 s', mostPerBar, splitY, bottomY)
  const barWidth = Math.max(1.5, x(BAR_MS) - x(0) - 1)
  for (const [startMs, { all, allowed }] of countPerBar(shown)) {
    pen.box('red', x(startMs), loadY(all), barWidth, loadY(allowed) - loadY(all))
    pen.box('green', x(startMs), loadY(allowed), barWidth, bottomY - loadY(allowed))
  }
  for (let atMs = 0; atMs <= spanMs; atMs += stepMs)
    pen.text('muted', `${atMs / 1000} s`, x(atMs), bottomY + 14)
}

function countPerBar(history) {
  const bars = new Map()
  for (const { atMs, allowed } of history) {
    const startMs = atMs - (atMs % BAR_MS)
    const bar = bars.get(startMs) ?? { all: 0, allowed: 0 }
    bars.set(startMs, { all: bar.all + 1, allowed: bar.allowed + Number(allowed) })
  }
  return bars
}
