/** After a longer stall, such as a sleeping laptop, the simulation carries on from where it was. */
const LONGEST_FRAME_MS = 250

/** Calls `frame(elapsedMs)` once per animation frame, never two at once. Hidden time does not count. */
export function runFrames(frame) {
  let previousMs
  document.addEventListener('visibilitychange', () => {
    previousMs = undefined
  })

  async function step(timeMs) {
    if (!document.hidden) {
      const nowMs = Math.round(timeMs)
      const elapsedMs = Math.min(nowMs - (previousMs ?? nowMs), LONGEST_FRAME_MS)
      previousMs = nowMs
      await frame(elapsedMs)
    }
    requestAnimationFrame(step)
  }
  requestAnimationFrame(step)
}
